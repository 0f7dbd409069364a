"""Users' methods that learn steps, and note what their trainings were given."""

import math

import torch
from torch import nn
from torch.nn import functional

import mosformer

GIVEN = {}


class Network(mosformer.Model):
    feature_channels, altered_copies = 5, 2

    def __init__(self, description):
        super().__init__(description)
        self.body = nn.Linear(math.prod(self.input.shape), self.feature_channels)
        self.head = nn.Linear(self.feature_channels, len(self.phases))

    def features(self, seconds):
        return self.body(seconds)

    def altered_features(self, seconds):
        return [self.body(-seconds), self.body(2 * seconds)]

    def forward(self, windows):
        return self.head(self.body(windows.flatten(1)))


class Training(mosformer.WindowTask):
    def loss(self, batch):
        GIVEN[self.model.description.method, "train"] = self.data
        return functional.cross_entropy(self.model(batch.inputs), batch.phases)

    def score_videos(self, validation):
        GIVEN[self.model.description.method, "validation"] = validation
        return super().score_videos(validation)

    def optimiser(self):
        return torch.optim.SGD(self.model.trained_parameters().values(), lr=0.1)


class Recipe(mosformer.StageSettings):
    epochs: int = 1
    batch_size: int = 16


class Plain(mosformer.Method):
    training_settings, network, task = Recipe, Network, Training


class WithSteps(Plain):
    learns_steps = True


class StepsAfterPlain(WithSteps):
    def earlier_stage(self, stage, has_features):
        return mosformer.Stage("tests.stepwise:Plain", {}, {})


class WithTools(Plain):
    tracks = ("tools",)


class WithTracks(Plain):
    tracks = ("tools", "steps", "view")
