"""A leaderboard in words: what it shows, what to run next, and how it was worked out."""

from lightning_attnsent.runs.ranking import Entry
from lightning_attnsent.runs.reading import FinishedRun

_FEW_RUNS = 5  # fewer say too little about the noise to tell whether more would help
_RELATIONS = {
    "worse": "clearly better than",
    "better": "clearly worse than",
    "no clear difference": "not clearly different from",
}


def conclusion(entries: list[Entry], metric: str, data: str, search: bool) -> str:
    """One sentence on the outcome, and another if more seeds are needed."""
    first, *others = entries
    if search:
        first = next((entry for entry in entries if entry.test_score is not None), first)
        role = "won the search"
    elif not others:
        role = "is the only setting"
    else:
        role = "is the reference" if first.val_score is None else "leads on validation rows"
    sentence = f"On {data}, {first.name} {role}"
    if first.test_score is None:
        return f"{sentence}, and has no test score."
    sentence += f", with a test {metric} of {first.test_score:.3f}"
    if search:
        if first.test_accuracy not in (None, first.test_score):
            sentence += f" and a test accuracy of {first.test_accuracy:.3f}"
        return f"{sentence}."
    relations = [
        f"{relation} {' and '.join(names) if len(names) < 3 else f'{len(names)} other settings'}"
        for verdict, relation in _RELATIONS.items()
        if (names := [entry.name for entry in others if entry.verdict == verdict])
    ]
    if relations:
        sentence += f": it is {', and '.join(relations)}"
    return f"{sentence}. {_advice(first, others)}".rstrip()


def _advice(first: Entry, others: list[Entry]) -> str:
    unclear = [entry for entry in others if entry.verdict in ("untested", "no clear difference")]
    if not unclear:
        return ""
    if any(len(entry.runs) < _FEW_RUNS for entry in (first, *unclear)):
        return "More seeds are needed: repeat the sweep with seed=0,1,2,3,4."
    tested = [entry for entry in unclear if entry.p_value is not None]
    if any(entry.seeds_can_settle for entry in tested):
        return "More seeds are needed, and may settle it."
    return "More seeds are unlikely to settle a gap this small; more rows might." if tested else ""


def notes(entries: list[Entry], runs: list[FinishedRun], metric: str, search: bool) -> list[str]:
    verdicts = {entry.verdict for entry in entries}
    scored = [entry for entry in entries if entry.test_score is not None]
    tested = any(entry.p_value is not None for entry in entries)
    one_test_set = len({run.record.test_rows for run in runs}) == 1
    folds = any(run.record.fold is not None for run in runs)
    teacher = any(run.teacher_labelled("val") for run in runs)
    ranked_by = "against the teacher on validation rows" if teacher else f"by validation {metric}"
    unranked = any(entry.val_score is None for entry in entries)
    without_rows = any(entry.test_interval is None for entry in scored)
    holm = "with Holm's adjustment over all pairs."
    sentences = {
        f"Ranked {ranked_by}, never by test.": "leader" in verdicts,
        "Settings with no validation score are not ranked: they stand in name order.": unranked,
        "Only the winner of a search shows test scores, so that they play no part in the "
        "choice.": search,
        "The test labels are a teacher's predictions, so the scores do not say how often a model "
        "is right.": any(run.teacher_labelled("test") for run in runs),
        "All runs share one test set: intervals and p-values allow for both the seeds and the "
        f"sampling of test rows, {holm}": tested and one_test_set,
        f"{'Folds are pooled' if folds else 'Splits are resampled by seed'}: intervals and paired "
        f"t-tests allow for the overlap of their training rows (Nadeau-Bengio), {holm}": tested
        and not one_test_set,
        "An unclear difference is no proof of equality.": "no clear difference" in verdicts,
        "With one seed, training noise is unknown, and the interval covers only the sampling of "
        "test rows.": any(len(entry.runs) == 1 and entry.test_interval for entry in scored),
        "A test needs two or more runs of both settings on the same test rows.": any(
            entry.verdict == "untested" for entry in scored[1:]
        ),
        "Runs of version 0.1.0 stored no probabilities for each row, so their "
        f"{metric} has no interval and no test. Train them again for those.": without_rows,
    }
    method = [sentence for sentence, applies in sentences.items() if applies]
    return method + _gaps(entries, runs) + _caveats(entries, runs)


def _caveats(entries: list[Entry], runs: list[FinishedRun]) -> list[str]:
    """What the runs themselves warn of, such as test rows that an earlier model had learned."""
    of_run = {run.folder: run.record.caveats for run in runs}
    shared = [c for c in runs[0].record.caveats if all(c in found for found in of_run.values())]
    own = (
        f"{entry.name}: {caveat}"
        for entry in entries
        for folder in entry.runs
        for caveat in of_run[folder]
        if caveat not in shared
    )
    return [*shared, *dict.fromkeys(own)]


def _gaps(entries: list[Entry], runs: list[FinishedRun]) -> list[str]:
    """A sentence for each cross-validation that lacks some of its folds."""
    folds = {run.folder: run.record.settings.get("data.split.folds") for run in runs}
    return [
        f"{entry.name} has only {len(entry.runs)} of its {wanted} folds."
        for entry in entries
        if len(entry.runs) < (wanted := (folds[entry.runs[0]] or 0) * len(set(entry.seeds)))
    ]
