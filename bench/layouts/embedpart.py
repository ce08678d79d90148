"""EmbedPart, from a model of a few steps, beside METIS."""

from operator import itemgetter

from bench.jobs import amended, reference_job
from bench.layouts.cuts import PARTS
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.programs import ON_CPU
from bench.targets import Target, judge

STEPS, ROUNDS = 40, 3
SECONDS = itemgetter("seconds")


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
            model = ("--model", setting.cleave.results)
            turns = [
                (
                    setting.partition(job["dataset"], "embedpart", parts, *model),
                    setting.partition(job["dataset"], "metis", parts),
                )
                for _ in range(ROUNDS)
            ]
            ours, metis = (
                sorted(own, key=SECONDS)[ROUNDS // 2] for own in zip(*turns, strict=True)
            )
            results[case] = {"embedpart": ours, "metis": metis}
            cells = [f"{own['edge_cut']:.1%}, {own['seconds']:.2f} s" for own in (metis, ours)]
            rows.append([case, *cells, f"{ours['embedding_seconds']:.2f}"])
            if name == "reference":
                speedups = [SECONDS(theirs) / SECONDS(own) for own, theirs in turns]
                targets.append(Target(f"Speed-up ({case})", speedups, "at least", 10))
            else:
                ratio = ours["edge_cut"] / metis["edge_cut"]
                targets.append(Target(f"Cut over METIS's ({case})", [ratio], "at most", 1.5))
    return judge(
        [table(["Graph, parts", "metis", "embedpart", "Embeddings (s)"], rows)], results, targets
    )
