"""EmbedPart, from a model of a few steps, beside METIS."""

from bench.jobs import amended, reference_job
from bench.layouts.cuts import PARTS
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.programs import ON_CPU
from bench.targets import Target, judge

STEPS = 40


def compare(setting: Setting) -> Outcome:
    photo = setting.data / "amazon_photo"
    jobs = {
        "amazon_photo": amended(reference_job(photo, STEPS), train={"batch_size": 256}),
        "reference": reference_job(setting.reference, STEPS),
    }
    results, rows, targets = {}, [], []
    for name, job in jobs.items():
        setting.cleave.train(job, *ON_CPU)
        for parts in PARTS:
            case = f"{name}, {parts}"
            ours = setting.partition(
                job["dataset"], "embedpart", parts, "--model", setting.cleave.results
            )
            metis = setting.partition(job["dataset"], "metis", parts)
            results[case] = {"embedpart": ours, "metis": metis}
            cells = [f"{own['edge_cut']:.1%}, {own['seconds']:.2f} s" for own in (metis, ours)]
            rows.append([case, *cells, f"{ours['embedding_seconds']:.2f}"])
            if name == "reference":
                targets.append(
                    Target(
                        f"Speed-up ({case})", [metis["seconds"] / ours["seconds"]], "at least", 10
                    )
                )
            else:
                ratio = ours["edge_cut"] / metis["edge_cut"]
                targets.append(Target(f"Cut over METIS's ({case})", [ratio], "at most", 1.5))
    return judge(
        [table(["Graph, parts", "metis", "embedpart", "Embeddings (s)"], rows)], results, targets
    )
