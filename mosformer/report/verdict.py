"""What came out, in sentences: the most accurate online row, and whether its gain is beyond chance."""

from collections.abc import Collection

from mosformer.config.reports import BootstrapSettings
from mosformer.evaluation.results import Results
from mosformer.evaluation.significance import LEVEL, Difference, fewest_to_tell
from mosformer.report.cells import Group
from mosformer.report.scores import group_of, p_value
from mosformer.report.wording import counted, marked_title


def describe_outcome(
    results: Results, reference: str, bootstrap: BootstrapSettings, stale: Collection[str] = ()
) -> str:
    online = [row for row in results.panel.rows if group_of(row) is not Group.SEES_MORE]
    if not online:
        return "Every row was given more than an online method has, so none is ranked."
    accuracies = {row.variant: results.summary(row).mean["accuracy"] for row in online}
    best = max(online, key=lambda row: (accuracies[row.variant], row.variant == reference))
    title, accuracy = marked_title(best, stale), f"{accuracies[best.variant]:.1f}%"
    if len(online) == 1:
        outcome = f"{title} has an accuracy of {accuracy}."
    elif list(accuracies.values()).count(accuracies[best.variant]) == 1:
        outcome = f"The most accurate online row is {title}, at {accuracy}."
    else:
        outcome = f"No online row is more accurate than {title}, at {accuracy}."
    theirs = results.reference_for(reference)
    if theirs is best:
        return f"{outcome} It is the row from which gains are measured."
    differences = results.against(theirs.variant, bootstrap)
    return f"{outcome} {_describe_gain(differences[best.variant], marked_title(theirs, stale), len(differences))}"


def _describe_gain(difference: Difference, reference: str, tests: int) -> str:
    """The test alone decides. The interval is left to the table, since it makes no allowance for the other rows."""
    gains, test = difference
    gain, videos = gains.metrics["accuracy"], len(gains.margins)
    facts = (
        f"Against {reference} it gains {gain.value:+z.1f} points, and wins on {gains.won} and loses on "
        f"{gains.lost} of {counted(videos, 'video')}."
    )
    if test is None or videos < fewest_to_tell(tests):
        needed = f"{fewest_to_tell(tests)} videos for {counted(tests, 'comparison')}"
        return f"{facts} With fewer than {needed}, no gain can be told from chance."
    figure = p_value(test.corrected).text
    p = f"p {figure}" if figure.startswith("<") else f"p = {figure}"
    verdict = "is beyond chance" if test.corrected < LEVEL else "cannot be told from chance"
    return f"{facts} The difference {verdict} ({p}, after Holm's correction)."
