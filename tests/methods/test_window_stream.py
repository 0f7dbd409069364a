import numpy as np
import torch
from torch import nn

import mosformer
from mosformer.config.description import ModelDescription
from mosformer.config.method import NetworkSettings
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import Video


class LastFeatures(mosformer.Model):
    """Its logits are the window itself."""

    window_frames, window_stride = 3, 4

    def __init__(self, description):
        super().__init__(description)
        self.scale = nn.Parameter(torch.tensor(0.1))

    def forward(self, windows):
        return self.scale * windows[..., 0]


def test_a_stream_shows_the_windows_that_training_does():
    model = LastFeatures(ModelDescription(settings=NetworkSettings(), phases=list("abc"), channels=1))
    video = Video(Timeline("video", "test", 0, 30), np.arange(30, dtype=np.float32)[:, None] ** 1.5 / 10)
    windows = torch.from_numpy(np.stack([video.window(second, frames=3, stride=4) for second in range(30)]))
    stream, seconds = model.stream(), torch.from_numpy(video.whole())
    found = torch.cat([stream.advance(chunk) for chunk in seconds.split([1, 2, 14, 1, 12])])
    torch.testing.assert_close(found, model(windows).softmax(dim=-1))
