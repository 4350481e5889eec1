import pytest

from ansible_collections.muster.kube.plugins.module_utils._cluster.serving import is_unsigned, objection
from support.csr import serving_request

KNOWN = ["worker", "10.0.0.5", "fd00::5"]


def test_a_kubelets_own_request_is_sound():
    assert objection(serving_request("worker", KNOWN), "worker", KNOWN) is None


@pytest.mark.parametrize(
    ("sans", "more", "words"),
    [
        (["worker", "10.0.0.1"], {}, "names 10.0.0.1"),
        (["kubernetes.default"], {}, "names kubernetes.default"),
        (["spiffe://worker"], {}, "spiffe://worker"),
        ([], {}, "names nothing"),
        (KNOWN, {"signerName": "kubernetes.io/kube-apiserver-client"}, "signer"),
        (KNOWN, {"username": "system:node:other"}, "made by"),
        (KNOWN, {"groups": []}, "made by"),
        (KNOWN, {"subject": "CN=system:node:other,O=system:nodes"}, "subject"),
        (KNOWN, {"subject": "CN=system:node:worker,O=system:nodes,O=system:masters"}, "subject"),
        (KNOWN, {"ca": True}, "subject"),
        (KNOWN, {"request": "bm90IFBFTQ=="}, "subject"),
        (KNOWN, {"usages": ["server auth", "client auth"]}, "usages"),
        (KNOWN, {"usages": ["digital signature"]}, "usages"),
    ],
)
def test_anything_else_is_objected_to(sans, more, words):
    assert words in objection(serving_request("worker", sans, **more), "worker", KNOWN)


@pytest.mark.parametrize(
    ("conditions", "certificate", "waits"),
    [([], "", False), (["Approved"], "", True), (["Approved"], "PEM", False), (["Approved", "Failed"], "", False)],
)
def test_only_an_approved_request_awaits_the_controller_manager(conditions, certificate, waits):
    status = {"conditions": [{"type": each} for each in conditions], "certificate": certificate}
    assert is_unsigned({"status": status}) is waits
