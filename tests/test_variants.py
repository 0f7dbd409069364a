"""Which rows a configuration gives."""

import pytest

import mosformer
from mosformer.config.settings import load_settings
from mosformer.methods.stages import last_stage
from mosformer.plan.plan import Plan
from tests.support import EVIDENCE, RIVALS

MINE = {"source": "mine", "phases": ["a", "b"], "labels": {"file": "labels.csv"}, "splits": {"train": "a", "test": "b"}}
OF_FEATURES = {**MINE, "features_file": "{video}.npy"}


def rows(**overrides):
    """Each dataset's variants, with their methods."""
    plan = Plan(load_settings(overrides))
    methods = {str(run.folder.path): run.training.model.method for run in plan.runs.values()}
    return {
        panel.dataset: {row.variant: methods.get(row.runs[0].folder, "theirs") for row in panel.rows}
        for panel in plan.comparison().panels
    }


@pytest.mark.parametrize("preset", ["sample", "paper", "laptop", "sample-laptop"])
def test_a_new_row_is_off_until_it_is_asked_for(preset):
    unasked = {"E", "E-offline"} if "laptop" in preset else set()
    assert rows(preset=preset)["cholec80"].keys() & {*RIVALS, *EVIDENCE} == unasked
    assert rows(preset=preset, variants={"TeCNO": {"enabled": True}})["cholec80"]["TeCNO"] == "tecno"
    assert rows(preset=preset, use_variants="TeCNO")["cholec80"] == {"TeCNO": "tecno"}


@pytest.mark.parametrize("used", [None, "bernbypass70", ["mine", "autolaparo"]])
def test_the_demo_runs_each_rival_unasked_on_one_synthetic_dataset(used):
    found = rows(datasets={"mine": MINE, "cholec80": {"synthetic": None}}, use_datasets=used)
    for rival in RIVALS:
        assert [dataset for dataset in found if rival in found[dataset]] in (["bernbypass70"], ["autolaparo"])


@pytest.mark.parametrize("preset", ["demo", "tools"])
def test_official_weights_for_a_shipped_row_take_nothing_from_a_presets_small_sizes(preset):
    settings = load_settings({"preset": preset, "variants": {"TeSTra": {"checkpoint": "testra.pth"}}})
    stage = last_stage(settings, "TeSTra")
    assert (stage.method, stage.model.changes()) == ("testra", {})


def test_use_variants_runs_just_these_or_all():
    assert list(rows(preset="sample", use_variants=["M*", "S"])["cholec80"]) == ["S", "M*"]
    assert list(rows(preset="sample", use_variants="all")["cholec80"]) == [
        "baseline",
        "S",
        "L",
        "M",
        "M*",
        "M+",
        *RIVALS,
        *EVIDENCE,
    ]
    assert list(rows(preset="sample", variants={60: {}}, use_variants=60)["cholec80"]) == ["60"]


@pytest.mark.parametrize("name", [*RIVALS, *EVIDENCE])
def test_a_shipped_name_means_the_shipped_method(name):
    paper = {"preset": "paper", "use_datasets": "autolaparo"}
    found = rows(**paper, variants={name: {"enabled": True, "training": {"epochs": 30}}})["autolaparo"][name]
    assert found == rows(**paper, use_variants=name)["autolaparo"][name] != "mosformer"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"variants": {"baseline": {"method": "tecno"}}}, "baseline is the shipped row of the method mosformer"),
        ({"variants": {"TeCNO": {"method": "mosformer"}}}, "TeCNO is the shipped row of the method tecno"),
        ({"variants": {"TeCNO": {"weights_of": "M"}}}, "TeCNO is the shipped row of the method tecno"),
        ({"variants": {"M": {"weights_of": "TeCNO"}}}, "would run tecno. Give your variant another name"),
        ({"other_methods": {"TeCNO": {"dataset": "cholec80", "predictions": "x"}}}, "a variant has that name already"),
    ],
)
def test_a_shipped_name_for_something_else_is_an_error(overrides, message):
    with pytest.raises(mosformer.InputError, match=message):
        load_settings(overrides)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("tecno", "tecno"),
        ("TeCNO30", "tecno"),
        ("long TransSVNet", "trans_svnet"),
        ("mtms_tcn", "mtms_tcn"),
        ("E wide", "evidence"),
        ("E offline 2", "evidence_offline"),
    ],
)
def test_a_variant_that_is_named_after_a_method_must_state_its_own(name, method):
    with pytest.raises(mosformer.InputError, match=f"would run MoSFormer. Add `method: {method}`"):
        load_settings({"variants": {name: {"training": {"epochs": 30}}}})
    assert load_settings({"variants": {name: {"method": "mosformer"}}}).variants[name].method == "mosformer"


@pytest.mark.parametrize("name", ["lr 1E-4", "E2", "e", "skittish", "M long"])
def test_other_names_are_mosformers(name):
    assert load_settings({"variants": {name: {}}}).variants[name].method == "mosformer"


@pytest.mark.parametrize(
    ("preset", "entry"),
    [("demo", {"method": "tecno", "training": {"epochs": 3}}), ("paper", {"training": {"epochs": 3}})],
)
def test_an_entry_under_a_shipped_name_is_laid_over_that_row(caplog, preset, entry):
    ours, laid_over = (
        last_stage(load_settings({"preset": preset, "variants": {"TeCNO": each}}), "TeCNO") for each in ({}, entry)
    )
    assert laid_over == ours._replace(training=ours.training.model_copy(update={"epochs": 3}))
    assert not caplog.messages


def test_a_shipped_row_that_cannot_run_is_left_out_with_one_line(caplog):
    found = rows(preset="paper", use_datasets="mine", datasets={"mine": OF_FEATURES}, use_variants=["M", "TeCNO"])
    assert found == {"mine": {"TeCNO": "tecno"}}
    (line,) = caplog.messages
    assert line.startswith("M is left out on mine: it starts from hf:facebook/timesformer")


def test_the_features_preset_runs_the_datasets_of_features():
    assert list(rows(preset="features", datasets={"mine": OF_FEATURES, "other": MINE})) == ["mine"]
    with pytest.raises(mosformer.InputError, match="is for datasets of features; give one a `features_file`"):
        rows(preset="features")


def test_a_frozen_encoder_and_its_features_serve_every_method():
    plan = Plan(load_settings({"preset": "laptop", "use_datasets": "cholec80", "use_variants": ["M", "TeCNO"]}))
    (features,) = plan.features.values()
    assert [run.name for run in features.readers] == ["M", "TeCNO"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"use_variants": "TeCN"}, "use_variants: unknown variant 'TeCN'; did you mean 'TeCNO'"),
        (
            {"variants": {"x": {"method": "techno"}}},
            r"variants\.x\.method: unknown method 'techno'; did you mean 'tecno'",
        ),
        ({"variants": {"x": {"method": "absent:Method"}}}, "absent:Method cannot be imported"),
        ({"variants": {"x": {"method": "os:system"}}}, "should be a subclass of `mosformer.Method`"),
        ({"variants": {"x": {"method": "mosformer:Method"}}}, "has no `network`"),
        (
            {"variants": {"x": {"method": "tecno", "model": {"history": {}}}}},
            r"variants\.x: model: unknown key 'history'",
        ),
        ({"variants": {"x": {"method": "tecno", "training": {"trunk": {"epochs": 0}}}}}, r"training\.trunk\.epochs"),
        ({"variants": {"x": {"weights_of": "TeCNO", "true_history": True}}}, "this model has no history"),
    ],
)
def test_a_bad_variant_is_named(overrides, message):
    with pytest.raises(mosformer.InputError, match=message):
        rows(**overrides)
