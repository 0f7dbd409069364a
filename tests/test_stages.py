"""The rules show their outputs and name their work. Both must be those of the stages."""

import re
from pkgutil import resolve_name
from typing import get_type_hints

from mosformer.config.section import Section
from tests.support import CHECKOUT

RULES = "".join(path.read_text() for path in sorted(CHECKOUT.glob("rules/*.smk")))


def work_of(rule):
    name = re.search(r"workflow_scripts\.job (\S+)", rule)[1].replace("{wildcards.figure}", "agreement")
    return resolve_name(f"mosformer.stages.{name}")


def rules_with(text):
    return [rule for rule in re.findall(r"^rule \w+:\n(?:    .*\n)+", RULES, re.MULTILINE) if text in rule]


def test_each_rule_calls_work_that_takes_a_typed_job():
    rules = rules_with("shell:")
    assert len(rules) > 20
    for work in map(work_of, rules):
        assert issubclass(get_type_hints(work)["job"], Section)


def test_each_stage_has_the_work_and_the_outputs_of_its_rule():
    stages = re.findall(r"^(\w+) = Jobs\((\w+)\)", RULES, re.MULTILINE)
    assert len(stages) > 10
    for variable, name in stages:
        module = re.search(rf"^from (\S+) import .*\b{name}\b", RULES, re.MULTILINE)[1]
        stage = resolve_name(f"{module}:{name}")
        (rule,) = rules_with(f"id={variable}.ids")
        outputs = re.search(r"output:\n(.*?)wildcard_constraints:", rule, re.DOTALL)[1]
        assert (
            re.findall(r'"(.*)"', outputs.replace('RESULTS / "', '"{results}/').replace('TABLES / "', '"{tables}/'))
            == stage.outputs
        )
        assert work_of(rule) is stage.work
