"""report.html draws what report.json says, and needs no other file."""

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


def test_a_long_run_gives_a_small_page(cleave, dataset):
    results = cleave.train(dataset, train={"epochs": 10, "batch_size": 1}, eval={"every": 0})
    assert len(results.losses) == 3200
    assert [len(heights) for heights in Page(results).heights()] == [400, 400]
