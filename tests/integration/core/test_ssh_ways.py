"""A kubeconfig whose servers are reached through a command. The scenario `cluster` has the real ssh."""

import socket
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._addon.chart.helm_kubeconfig import kubeconfig_for
from support.api_tier import free_ports

#: Does what `ssh -W` does.
RELAY = """
import os, socket, sys, threading
server = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
def down():
    while data := server.recv(65536):
        os.write(1, data)
    os._exit(0)
threading.Thread(target=down, daemon=True).start()
while data := os.read(0, 65536):
    server.sendall(data)
"""
REFUSED = ["sh", "-c", "echo Permission denied >&2; exit 255", "cp-1"]


@pytest.fixture
def relay(api):
    return [sys.executable, "-c", RELAY, str(urlsplit(api.url).port)]


def through(desk, *commands, server=None):
    shut = f"https://127.0.0.1:{free_ports(1)[0]}"
    listed = {"servers": [], "ssh": [{"server": shut, "command": command} for command in commands]}
    desk.write(cluster={"server": server or shut, "extensions": [{"name": "muster.kube/servers", "extension": listed}]})


def test_the_next_host_is_tried_and_helms_client_gets_through_too(desk, relay):
    through(desk, REFUSED, relay)
    cluster = desk.connect()
    cluster.version()
    desk.file.write_text(yaml.safe_dump(kubeconfig_for(cluster.access)))
    assert desk.kubectls_identity()["username"] == "alice"


def test_another_user_of_the_controller_cannot_use_the_tunnel(desk, relay):
    through(desk, relay)
    proxy = urlsplit(kubeconfig_for(desk.connect().access)["clusters"][0]["cluster"]["proxy-url"])
    with socket.create_connection((proxy.hostname, proxy.port), 10) as stranger:
        stranger.sendall(b"CONNECT 127.0.0.1:6443 HTTP/1.1\r\n\r\n")
        assert stranger.recv(100).startswith(b"HTTP/1.1 407")


def test_where_ssh_fails_the_server_is_tried_and_the_error_has_what_ssh_said(desk, api):
    through(desk, REFUSED, server=api.url)
    assert desk.both() == "alice"
    through(desk, REFUSED)
    assert "through ssh to cp-1, Permission denied" in desk.refusal()
