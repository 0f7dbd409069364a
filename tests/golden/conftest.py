import pytest

from mosformer.training import augmentation


@pytest.fixture
def released_cutmix(monkeypatch):
    """Version 1 of CutMix folded its share above a half. With that put back, all the rest must give what it gave."""
    cut_mix = augmentation.cut_mix
    monkeypatch.setattr(
        augmentation,
        "cut_mix",
        lambda clips, partners, share, rng: cut_mix(clips, partners, max(share, 1 - share), rng),
    )
