"""The stages of the workflow. Each file says what its jobs wait for, when they are done, and what they do.

Snakemake goes by dates and by its own records. Those miss a file that was replaced by an older one, and would throw
away a week's training after a `touch`. So the rule of a stage that is costly, or that reads users' files, matches only
the stage's pending jobs, which are then always run. No rule matches finished work, so Snakemake cannot delete it.

Planning imports every stage. Torch, video and plotting take seconds to import, so the work imports them itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from mosformer.config.section import Section
    from mosformer.plan.plan import Plan

Item = TypeVar("Item")
Files = Sequence[Path | str]


class WorkflowStage(ABC, Generic[Item]):
    """The jobs that a plan has for one rule. An item is what one job is about, such as a fold or a run."""

    work: ClassVar[Callable[..., None]]  # It is called with the job and its outputs.
    outputs: ClassVar[Sequence[str]]  # These are the rule's outputs.

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def planned(self) -> Mapping[str, Item]:
        """Return every item, by the id in its outputs' paths."""

    def is_done(self, item: Item, output: Path) -> bool:
        """Tell whether an item needs no job. `output` is its first."""
        return output.exists()

    def inputs(self, item: Item) -> Files:
        """List the files that its job waits for."""
        return []

    @abstractmethod
    def job(self, item: Item) -> Section:
        """Return all that its job is told. That reaches the job as JSON."""

    def outputs_of(self, id: str) -> list[Path]:
        return [
            Path(output.format(results=self.plan.results, tables=self.plan.tables, id=id)) for output in self.outputs
        ]

    @cached_property
    def pending(self) -> dict[str, Item]:
        """Return the items that need a job. A cluster's job judges nothing itself, so there all of them do."""
        return {
            id: item
            for id, item in self.planned().items()
            if self.plan.decided or not self.is_done(item, self.outputs_of(id)[0])
        }
