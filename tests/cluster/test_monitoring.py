"""The dashboards, the alerts and the manual agree with what the daemons serve."""

import json
import math
import re
from collections import Counter

import psutil
import pytest
import yaml

from client import ENDLESS, Client
from clusters import UpCluster
from processes import ROOT, wait_until
from prometheus import MONITORING, Prometheus, exposition, promtool, samples

TWO = {"workers": 2}
GPU_METRIC = "cleave_worker_gpu_memory_bytes"
METRIC_NAME = r"\b(?:cleave|process|exposer)_\w+"
GRAFANA_VARIABLES = {"$job": "cleave.*", "$__rate_interval": "1m", "$__range": "1h"}
# These depend on the machine that runs the test.
DISK_ALERTS = {"CleaveStoreDiskLow", "CleaveStoreDiskFull"}


def panels():
    files = sorted((MONITORING / "dashboards").glob("*.json"))
    assert files
    every = [panel for file in files for panel in json.loads(file.read_text())["panels"]]
    return [panel for panel in every if panel["type"] != "row"]


def queries(panel):
    return [
        re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], target["expr"])
        for target in panel["targets"]
    ]


def alert_rules():
    groups = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def manual():
    return (ROOT / "docs/monitoring.md").read_text()


def documented(section):
    """Label names by metric, from the table under a heading of the manual."""
    table = manual().split(f"\n### {section}\n")[1].split("\n#")[0]
    rows = re.findall(rf"^\| `({METRIC_NAME})(?:{{(.*?)}})?` \|", table, re.MULTILINE)
    return {name: set(re.findall(r"\w+", labels)) for name, labels in rows}


def whole(name):
    """The summary or the histogram that a series is part of, or else its own name."""
    return re.sub(r"_(sum|count|bucket)$", "", name)


def served(daemon):
    """Label names by metric."""
    labels = {}
    for series in samples(daemon):
        name = whole(series.partition("{")[0])
        labels.setdefault(name, set()).update(re.findall(r'(\w+)="', series))
    return labels


@pytest.fixture(scope="module")
def busy(dataset, tmp_path_factory):
    """A cluster that has finished one job and is running another."""
    folder = tmp_path_factory.mktemp("monitored")
    with UpCluster(folder, 2, "--separate-samplers") as up:
        client = Client(folder, up.wait_until_ready().address)
        client.train(dataset, parallel=TWO)
        train = ENDLESS["train"] | {"checkpoint_seconds": 1}
        client.wait_for_steps(client.submit(dataset, parallel=TWO, train=train))
        yield up


@pytest.fixture(scope="module")
def prometheus(busy, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), busy.daemons.values()) as server:
        server.start()
        scraped = "count_over_time(cleave_daemon_info[1m]) >= 4"
        wait_until(lambda: len(server.values(scraped)) == len(busy.daemons), "a few scrapes")
        # A sampler runs far ahead of its worker, and then rests until gRPC's buffers have room.
        drawing = "rate(cleave_sampler_batches_total[1m]) > 0"
        wait_until(lambda: server.values(drawing), "a sampler to draw a batch")
        yield server


def test_every_alert_passes_a_unit_test():
    promtool("check", "config", MONITORING / "prometheus.yml")
    promtool("test", "rules", MONITORING / "alerts_test.yml")
    tests = yaml.safe_load((MONITORING / "alerts_test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == set(alert_rules())
    assert {case["alertname"] for case in cases if "exp_alerts" not in case} == set(alert_rules())


def test_the_manual_lists_every_alert():
    assert set(re.findall(r"^\| `(Cleave\w+)`", manual(), re.MULTILINE)) == set(alert_rules())


def test_promtool_passes_every_daemons_metrics(busy):
    for daemon in busy.daemons.values():
        promtool("check", "metrics", stdin=exposition(daemon))


def test_the_manual_lists_exactly_the_metrics_served(busy):
    for name, daemon in busy.daemons.items():
        expected = documented("Every daemon") | documented(daemon["role"].capitalize())
        expected.pop(GPU_METRIC, None)
        assert served(daemon) == expected, name


def test_a_worker_serves_the_metrics_of_the_sampler_it_hosts(cluster):
    assert set(documented("Sampler")) <= set(served(cluster.daemons["worker-0"]))


def test_counters_rise_by_what_a_job_reports(cluster, cleave, dataset):
    def totals():
        total = Counter()
        for daemon in cluster.daemons.values():
            total.update(samples(daemon))
        return total

    # A job that an earlier test cancelled may still be making its last step.
    wait_until(lambda: not totals()["cleave_worker_busy"], "idle workers")
    before = totals()
    results = cleave.train(dataset, parallel=TWO)
    rise = totals() - before
    assert rise["cleave_worker_steps_total"] == 2 * len(results.losses)
    assert rise["cleave_worker_targets_total"] == 2 * 320
    assert results.counters == {
        "sampled_edges": rise["cleave_sampler_sampled_edges_total"],
        "feature_rows_loaded": rise["cleave_worker_feature_rows_total"],
        "bytes_exchanged": rise["cleave_worker_exchanged_bytes_total"],
    }
    stages = {
        stage: rise[f'cleave_worker_stage_seconds_total{{stage="{stage}"}}']
        for stage in ("sampling", "exchange", "compute", "evaluation")
    }
    assert min(stages.values()) > 0
    in_steps = sum(stages.values()) - stages["evaluation"]
    assert in_steps == pytest.approx(rise["cleave_worker_step_seconds_total"], rel=0.01)


def test_alerts_and_dashboards_name_only_metrics_that_exist(busy):
    known = {GPU_METRIC}.union(*map(served, busy.daemons.values()))
    expressions = [*alert_rules().values(), *(q for panel in panels() for q in queries(panel))]
    assert set(map(whole, re.findall(METRIC_NAME, " ".join(expressions)))) <= known


def test_more_jobs_and_datasets_add_no_labels_of_their_own(busy, dataset, tmp_path):
    client = Client(tmp_path, busy.address)
    client.run("import", dataset, "--name", "unlabelled")
    job = client.submit("unlabelled")
    client.run("cancel", job)
    for daemon in busy.daemons.values():
        assert not re.search(rf'unlabelled|"{job}"|job-\d|127\.0\.0\.1', exposition(daemon))


@pytest.mark.parametrize("panel", panels(), ids=lambda panel: panel["title"])
def test_a_panel_shows_data_from_a_running_job(prometheus, panel):
    assert panel["targets"]
    for query in queries(panel):
        values = prometheus.values(query)
        assert values or GPU_METRIC in query, query
        assert all(map(math.isfinite, values)), (query, values)


def test_panels_show_what_the_job_does(prometheus):
    shown = {panel["title"]: prometheus.values(queries(panel)[0]) for panel in panels()}
    assert shown["Daemons down"] == shown["Failed jobs"] == shown["Recovering jobs"] == [0]
    assert shown["Store"] == [1]
    assert shown["Throughput"][0] > 0
    assert shown["Checkpoints"][0] > 0
    assert 1 <= shown["Imbalance"][0] <= 2
    for title in (
        "Loss",
        "Step time",
        "Compute by worker",
        "Exchange by worker",
        "Bytes exchanged",
    ):
        assert len(shown[title]) == 2, title
        assert min(shown[title]) > 0, title


def test_the_serving_panels_show_predictions(cluster, cleave, graph, dataset, tmp_path):
    job = cleave.submit(dataset)
    cleave.run("watch", job)
    titles = ("Predictions", "Prediction latency", "Model loads")
    shown = [queries(panel)[0] for panel in panels() if panel["title"] in titles]
    assert len(shown) == len(titles)
    with Prometheus(tmp_path, [cluster.daemons["coordinator"]]) as server:
        server.start()
        wait_until(lambda: server.values("cleave_serving_loads_total"), "a first scrape")
        cleave.run("predict", "--model", job, graph.ids[0])
        wait_until(lambda: all(sum(server.values(query)) > 0 for query in shown), "a prediction")


# Last, because it harms the cluster.
def test_no_alert_is_raised_until_a_daemon_dies(busy, prometheus):
    def raised():
        return {alert["labels"]["alertname"] for alert in prometheus.api("alerts")["alerts"]}

    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(alert_rules(), "ok")
    wait_until(lambda: raised() <= DISK_ALERTS, "a healthy cluster to raise no alert")

    psutil.Process(busy.daemons["store"]["pid"]).suspend()
    expected = {"CleaveDaemonDown", "CleaveStoreNotReady", "CleaveRecoveryStuck"}
    wait_until(lambda: expected <= raised(), f"{expected} to be pending")
