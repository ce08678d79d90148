"""TLS and the token guard every service, and a daemon does not expose itself without them."""

import json
import re

import pytest

from certificates import SERVER_NAME, Credentials, as_arguments
from client import Client
from clusters import ServedCluster, UpCluster
from faults import wait_for_failure
from namespaces import Host
from processes import ANY_PORT, Background, grpcurl, run_tool, wait_until
from prometheus import samples

DAEMONS = ("coordinator", "store", "sampler-0", "worker-0")
HEALTH = "grpc.health.v1.Health/Check"
MAX_MESSAGE_BYTES = 64 << 20
each_daemon = pytest.mark.parametrize("name", DAEMONS)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Credentials(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """For the same server name, from another authority."""
    return Credentials(tmp_path_factory.mktemp("theirs"))


@pytest.fixture(scope="module")
def secured(ours, tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("secured"), ours) as cluster:
        cluster.start("coordinator", "--health", ANY_PORT, "--max-retries", 0)
        for name in DAEMONS[1:]:
            cluster.start(name, "--health", ANY_PORT)
        yield cluster


@pytest.fixture
def cleave(secured, ours, tmp_path):
    return Client(tmp_path, secured.address, flags=as_arguments(ours.dialling))


def refusal(address, flags, *arguments, stdin=""):
    result = run_tool("grpcurl", "-max-time", 60, *flags, address, *arguments, stdin=stdin)
    assert result.returncode != 0, f"{arguments} was answered: {result.stdout}"
    return result.stderr


@each_daemon
def test_every_method_refuses_a_wrong_or_missing_token(secured, ours, theirs, name):
    address = secured.announcements[name]["address"]
    services = grpcurl(address, "list", flags=ours.grpcurl).split()
    listed = [grpcurl(address, "list", service, flags=ours.grpcurl) for service in services]
    methods = "".join(listed).split()
    assert {method.split(".")[0] for method in methods} == {"cleave", "grpc"}

    # The right token goes only with the look-up of the method's types.
    flags = [*ours.grpcurl_trust, "-reflect-header", f"authorization: Bearer {ours.token}"]
    wrong = ["-rpc-header", f"authorization: Bearer {theirs.token}"]
    for method in methods:
        assert "Code: Unauthenticated" in refusal(address, flags, method), method
        assert "Code: Unauthenticated" in refusal(address, flags + wrong, method), method


def test_only_the_whole_token_will_do(secured, ours):
    for value in ("Bearer", ours.token, f"Bearer {ours.token[:-1]}", f"Bearer {ours.token}0"):
        flags = [*ours.grpcurl_trust, "-H", f"authorization: {value}"]
        assert "Unauthenticated" in refusal(secured.address, flags, "list")


@each_daemon
def test_a_daemon_answers_only_over_tls_under_its_own_certificate(secured, ours, theirs, name):
    address = secured.announcements[name]["address"]
    token = ["-connect-timeout", 1, "-H", f"authorization: Bearer {ours.token}"]
    assert json.loads(grpcurl(address, HEALTH, flags=ours.grpcurl)) == {"status": "SERVING"}
    assert "Failed to dial" in refusal(address, ["-plaintext", *token], HEALTH)
    assert "certificate" in refusal(address, [*theirs.grpcurl_trust, *token], HEALTH)


@each_daemon
def test_the_port_for_probes_serves_only_health(secured, ours, tmp_path, name):
    daemon = secured.announcements[name]
    types = tmp_path / "types.protoset"
    grpcurl(daemon["address"], "describe", flags=[*ours.grpcurl, "-protoset-out", types])
    flags = ["-plaintext", "-protoset", types]
    assert json.loads(grpcurl(daemon["health"], HEALTH, flags=flags)) == {"status": "SERVING"}
    for service in re.findall(r"cleave\S+", grpcurl(daemon["address"], "list", flags=ours.grpcurl)):
        method = grpcurl(daemon["address"], "list", service, flags=ours.grpcurl).split()[0]
        assert "Unimplemented" in refusal(daemon["health"], flags, method)


def test_the_client_says_which_credential_is_wrong(secured, ours, theirs, tmp_path):
    for flags, word in [
        (ours.trust, "token"),
        (ours.dialling | {"--token-file": theirs.token_file}, "token"),
        (ours.dialling | theirs.trust, "TLS"),
        (ours.dialling | {"--tls-server-name": "other.test"}, "TLS"),
        ({}, "TLS"),
    ]:
        client = Client(tmp_path, secured.address, flags=as_arguments(flags))
        assert word in client.run("jobs", status=1).stderr


def test_a_token_is_never_sent_without_tls(secured, ours, tmp_path):
    client = Client(tmp_path, secured.address, variables={"CLEAVE_TOKEN": ours.token})
    assert "TLS" in client.run("jobs", status=2).stderr


def test_up_trains_with_credentials_from_the_environment(ours, tmp_path, dataset):
    variables = {
        "CLEAVE_TLS_CA": str(ours.authority),
        "CLEAVE_TLS_SERVER_NAME": SERVER_NAME,
        "CLEAVE_TOKEN": ours.token,
    }
    with UpCluster(tmp_path, 1, *as_arguments(ours.serving)) as up:
        client = Client(tmp_path, up.wait_until_ready().address, variables=variables)
        assert len(client.train(dataset).losses) == 10
        for daemon in up.daemons.values():
            assert "Unauthenticated" in refusal(daemon["address"], ours.grpcurl_trust, "list")
        assert ours.token not in up.log()


@pytest.mark.parametrize("wrong", ["--token-file", "--tls-ca"])
def test_a_daemon_with_wrong_credentials_cannot_join(secured, ours, theirs, tmp_path, wrong):
    flags = as_arguments(ours.serving | {wrong: theirs.serving[wrong]})
    flags += ["--coordinator", secured.address, "--pair", "stranger", "--device", "cpu"]
    with Background(tmp_path, "serve", "sampler", *flags) as stranger:
        wait_until(lambda: "cannot register" in stranger.log(), "the refusal")
        method = "cleave.v1.MembershipService/ListDaemons"
        assert "stranger" not in grpcurl(secured.address, method, flags=ours.grpcurl)


@pytest.mark.parametrize("name", DAEMONS[1:])
def test_no_call_reaches_a_daemon_with_a_wrong_certificate(secured, cleave, theirs, dataset, name):
    cleave.run("import", dataset, "--name", "private")
    secured.restart(name, "--metrics", ANY_PORT, *as_arguments(theirs.identity))
    try:
        if name == "store":
            cleave.run("datasets", status=1)
        else:
            assert name in wait_for_failure(cleave, cleave.submit("private"))["error"]
        served = samples(secured.announcements[name])
        assert not any(served[series] for series in served if "rpc_calls" in series)
    finally:
        secured.restart(name, "--health", ANY_PORT)
    assert len(cleave.train("private").losses) == 10


@each_daemon
def test_an_oversized_message_is_refused(secured, ours, name):
    address = secured.announcements[name]["address"]
    method, field = {
        "coordinator": ("CoordinatorService/GetJob", lambda text: {"job_id": text}),
        "store": ("CatalogService/DownloadResults", lambda text: {"job_id": text}),
        "sampler-0": ("SamplerService/SendFrontier", lambda text: {"attempt": {"job_id": text}}),
        "worker-0": ("WorkerService/Train", lambda text: {"assignment": {"store": {"name": text}}}),
    }[name]
    message = json.dumps(field("x" * MAX_MESSAGE_BYTES))
    error = refusal(address, [*ours.grpcurl, "-d", "@"], f"cleave.v1.{method}", stdin=message)
    assert "ResourceExhausted" in error
    assert str(MAX_MESSAGE_BYTES) in error
    assert "SERVING" in grpcurl(address, HEALTH, flags=ours.grpcurl)


@pytest.mark.parametrize(
    ("override", "limit"),
    [
        ("model.layers=17", "16"),
        ("model.hidden=16385", "16384"),
        ("sampler.fanouts=[1025, 1]", "1024"),
    ],
)
def test_a_job_beyond_a_limit_is_refused_with_the_limit(cleave, dataset, override, limit):
    error = cleave.run("submit", cleave.job_file(dataset), "--set", override, status=2).stderr
    assert override.partition("=")[0] in error
    assert limit in error


@pytest.mark.parametrize(
    "command",
    [
        "serve coordinator",
        "serve store",
        "serve sampler --pair 0",
        "serve worker --pair 0",
        "up --json",
    ],
)
def test_listening_beyond_loopback_takes_tls_and_a_token_or_insecure(ours, tmp_path, command):
    def start(*flags):
        arguments = [*command.split(), "--listen", "0.0.0.0:0", *flags]
        return Background(tmp_path, *arguments, prefix=host.prefix)

    # A host with no network, so that nothing is exposed even if the guard is broken.
    with Host() as host:
        for flags in ({}, ours.trust | ours.identity):
            with start(*as_arguments(flags)) as daemon:
                assert daemon.wait() == 2
                assert "--insecure" in daemon.log()
        for flags in (["--insecure"], as_arguments(ours.serving)):
            with start(*flags) as daemon:
                assert daemon.announcement()["address"]
