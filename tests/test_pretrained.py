"""Fetching pretrained weights."""

import selectors
import socket

from retail_uda.models import pretrained


def test_a_download_takes_a_mirrors_endless_timeout(monkeypatch):
    def wait_as_the_hubs_client_does(*_):
        with selectors.DefaultSelector() as selector, socket.socket() as ready:
            selector.register(ready, selectors.EVENT_WRITE)
            selector.select(pretrained.constants.HF_HUB_ETAG_TIMEOUT)
        return "weights"

    monkeypatch.setattr(pretrained.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", wait_as_the_hubs_client_does)
    assert pretrained._download(pretrained.SHORT_NAMES["tiny"], "--backbone") == "weights"
