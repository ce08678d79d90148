"""The process in which a worker runs a job's PyTorch modules.

The worker holds this folder as a zip file and starts the owner's Python on it, so the modules get
that environment's PyTorch, whatever its version. worker/torch/python_process.h has the other end.
"""

from cleave_host.channel import Channel, report_failures


def main() -> None:
    channel = Channel()
    request = channel.receive()
    with report_failures(channel):
        from cleave_host.serving import serve  # It imports PyTorch, which may be missing.

        serve(channel, request)


if __name__ == "__main__":
    main()
