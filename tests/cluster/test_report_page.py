"""report.html draws what report.json says, and needs no other file."""

import dataclasses
from html.parser import HTMLParser

import numpy as np


class Page(HTMLParser):
    def __init__(self, results):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((results.folder / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def heights(self):
        lines = [own["points"].split() for tag, own in self.tags if tag == "polyline"]
        return [[-float(point.split(",")[1]) for point in line] for line in lines]


def test_the_curves_and_times_are_the_reports(cleave, dataset):
    name = "<script>alert('&')</script>"
    cleave.run("import", dataset, "--name", name)
    results = cleave.train(name, train={"epochs": 6, "lr": 0.002})
    page, report = Page(results), results.report
    validations = [entry["accuracy"] for entry in report["validations"]]
    for heights, values in zip(page.heights()[:2], (results.losses, validations), strict=True):
        assert np.corrcoef(heights, values)[0, 1] > 0.9999
    assert f"Cleave training on {name}" in page.texts
    assert f"{results.accuracy('test'):.4f}" in "".join(page.texts)
    for stage in ("forward", "backward", "update"):
        assert page.texts[page.texts.index(stage) + 1].startswith(
            f"{report['stages'][stage]:.3f} s"
        )
    assert not [
        tag for tag, own in page.tags if tag in ("script", "link") or {"src", "href"} & set(own)
    ]

    inferred = Page(cleave.infer(results.folder))
    assert "computing" in inferred.texts
    assert inferred.heights() == []


def test_the_scores_are_the_reports_and_users_text_stays_text(cleave, graph):
    rare = "<img src=x> & co"
    labels = np.where(np.random.default_rng(0).random(len(graph.ids)) < 0.1, rare, "usual")
    folder = dataclasses.replace(graph, labels=labels).write(cleave.folder / "graph")
    results = cleave.train(folder, eval={"every": 2})
    page, report = Page(results), results.report
    assert "img" not in [tag for tag, _ in page.tags]
    texts = [text.strip() for text in page.texts if text.strip()]

    def row(name, after):
        start = texts.index(name, texts.index(after)) + 1
        return texts[start : start + 4]

    assert any(rare in warning for warning in report["warnings"])
    assert texts[texts.index("Warnings") + 1 : texts.index("Metric")] == report["warnings"]
    assert set(report["decisions"]) <= set(texts)
    baseline = report["baselines"]["majority"]
    assert row("average_precision", "Metric") == [
        f"{scores[split]['average_precision']:.4f}"
        for split in ("val", "test")
        for scores in (report["metrics"], baseline)
    ]
    assert f"majority baseline {baseline['test']['average_precision']:.4f}" in texts
    usual = report["by_class"]["val"][1]
    shares = [f"{usual[name]:.4f}" for name in ("precision", "recall", "f1")]
    assert row("usual", "By class") == [*shares, str(usual["support"])]
    missed = report["confusion_matrix"]["test"][0][1]
    assert any(text.startswith(f"{rare} predicted as usual: {missed} ") for text in texts)


def test_of_many_classes_the_commonest_come_first(cleave, graph):
    labels = np.arange(len(graph.ids)) % 150
    labels[-30:] = 149
    results = cleave.train(dataclasses.replace(graph, labels=labels).write(cleave.folder / "graph"))
    texts = Page(results).texts
    assert texts[texts.index("Test: the 20 commonest of 150") + 6] == "149"
    assert "130 more" in texts
    assert "Confusion matrix" not in texts


def test_a_long_run_gives_a_small_page(cleave, dataset):
    results = cleave.train(dataset, train={"epochs": 10, "batch_size": 1}, eval={"every": 0})
    assert len(results.losses) == 3200
    assert [len(heights) for heights in Page(results).heights()] == [400, 400]
