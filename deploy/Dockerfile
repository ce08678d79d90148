# check=skip=FromPlatformFlagConstDisallowed

# One image for every daemon and the client. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t cleave:0.3.0 .
#   docker build -f deploy/Dockerfile -t cleave:0.3.0 --build-arg CLEAVE_BUILD=cpu .
#
# With --build-arg WITH_PYG=1 it also has Python, PyTorch and PyG, for jobs that name modules.
#
# It is for linux/amd64 wherever it is built, since the compiler and the libraries are x86-64's.
ARG BASE=debian:12-slim
ARG MICROMAMBA=mambaorg/micromamba:2.3.2
# Where the libraries lie. ccache's entries from another build only serve at that build's path.
ARG CLEAVE_CACHE=/opt/cleave

FROM --platform=linux/amd64 ${MICROMAMBA} AS micromamba

FROM --platform=linux/amd64 ${BASE} AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates
COPY --from=micromamba /bin/micromamba /usr/local/bin/
ARG CLEAVE_BUILD=cuda
ARG CLEAVE_CACHE
WORKDIR /src

# The dependencies are a layer of their own, so that a change to the source does not fetch them.
COPY environment.yml ./
COPY environments/cpu.yml environments/cuda.yml environments/
COPY scripts/setup.sh scripts/
RUN source scripts/setup.sh && flavour=$(build_flavour) && environment "$flavour"
COPY environments/pyg-cpu.yml environments/pyg-cuda.yml environments/
ARG WITH_PYG=0
RUN if [ "$WITH_PYG" = 1 ]; then \
      source scripts/setup.sh && prefix=$(environment "pyg-$CLEAVE_BUILD") \
      && mkdir -p /opt/cleave/bin && ln -s "$prefix/bin/python" /opt/cleave/bin/python3; \
    fi

COPY . .
ARG CLEAVE_CMAKE_ARGS
ARG CMAKE_BUILD_PARALLEL_LEVEL
ARG LANG
RUN programs=(cleave cleave-{coordinator,store,sampler,worker}) \
    && scripts/build "${programs[@]}" \
    && cd "build/$CLEAVE_BUILD/bin" \
    && install -D --target-directory /opt/cleave/bin "${programs[@]}"
# The programs need only the environment's shared libraries.
RUN cd "$CLEAVE_CACHE/envs/$CLEAVE_BUILD"-* \
    && rm -rf bin include libexec nvvm lib/gcc x86_64-conda-linux-gnu \
    && find . -name '*.a' -delete

FROM --platform=linux/amd64 ${BASE}
RUN groupadd --gid 10001 cleave \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/cleave --create-home cleave
# At the path it was built at: the programs find their libraries by RPATH.
ARG CLEAVE_CACHE
COPY --from=build ${CLEAVE_CACHE}/envs ${CLEAVE_CACHE}/envs
COPY --from=build /opt/cleave/bin /opt/cleave/bin
# Some clusters mount the GPU's driver under /usr/local/nvidia.
ENV PATH=/opt/cleave/bin:$PATH \
    CLEAVE_HOME=/var/lib/cleave \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /var/lib/cleave
EXPOSE 7420
ENTRYPOINT ["cleave"]
CMD ["--help"]
