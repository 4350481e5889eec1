"""What stands between a company's staff and its clusters: a web proxy, an OIDC issuer and a gateway, on loopback."""

import base64
import contextlib
import http.client
import json
import select
import socket
import ssl
import threading
import time
import uuid
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.api_tier import ApiTier
from support.fault_proxy import FaultProxy
from support.kubeconfigs import encoded
from support.pki import Authority
from support.stand_in import Handler, tls_server

#: The company's API server shows a certificate from an intermediate CA to those who call it by one of these names.
NAMES = ["localhost", "kube-teleport-proxy-alpn.teleport.invalid", "0a1b2c.gr7.eu-west-1.eks.invalid"]
STATIC_TOKEN = "c3RhdGljLXRva2VuLWZvci10ZXN0cw=="


def _reply(request, status, body=b"", **headers):
    request.send_response(status)
    for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
        request.send_header(name, value)
    request.end_headers()
    request.wfile.write(body)


class WebProxy:
    """A context manager. It resolves no name: whatever is asked for, it leads to the API tier.

    A request that is not a tunnel is passed on as the administrator's, as by `kubectl proxy`.
    """

    def __init__(self, api, *, authority=None, login=None):
        self._api, self._authority, self._login = api, authority, login
        #: The target of each request, and its headers.
        self.targets, self.headers = [], []

    def __enter__(self):
        proxy = self

        class Relay(Handler):
            def do_CONNECT(self):
                if proxy._admits(self):
                    proxy._tunnel(self)

            def do_POST(self):
                if proxy._admits(self):
                    proxy._forward(self)

        if self._authority:
            self._server = tls_server(Relay, self._authority, "proxy")
        else:
            self._server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.address = f"127.0.0.1:{self._server.server_port}"
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _admits(self, request):
        self.targets.append(request.path)
        self.headers.append(request.headers)
        admitted = request.headers["Proxy-Authorization"] == (self._login and f"Basic {encoded(self._login)}")
        if not admitted:
            _reply(request, 407, Connection="close")
        return admitted

    def _tunnel(self, request):
        request.close_connection = True
        client = request.connection
        with socket.create_connection(("127.0.0.1", self._api.port), 30) as server, contextlib.suppress(OSError):
            request.send_response(200)
            request.end_headers()
            while ready := select.select([client, server], [], [], 30)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                (server if ready[0] is client else client).sendall(data)

    def _forward(self, request):
        pki = self._api.directory / "pki"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(pki / "ca.crt")
        context.load_cert_chain(pki / "apiserver-kubelet-client.crt", pki / "apiserver-kubelet-client.key")
        body = request.rfile.read(int(request.headers["Content-Length"]))
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", self._api.port, context=context, timeout=30)
        ) as server:
            server.request("POST", urlsplit(request.path).path, body, request.headers)
            reply = server.getresponse()
            _reply(request, reply.status, reply.read(), **{"Content-Type": reply.headers["Content-Type"]})


class Gateway(FaultProxy):
    """Serves a cluster under a path, and swaps a token of its own for the cluster's, as Rancher does."""

    def __init__(self, api, prefix, tokens):
        super().__init__(api)
        self._prefix, self._tokens = prefix, tokens

    def _relay(self, request):
        token = self._tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if not token or not request.path.startswith(f"{self._prefix}/api"):
            _reply(request, 404, Connection="close")
            return
        request.path = request.path.removeprefix(self._prefix)
        request.headers.replace_header("Authorization", f"Bearer {token}")
        super()._relay(request)


def _url_safe(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Issuer:
    """An OIDC issuer whose refresh tokens work once. A token that comes a second time ends its session."""

    CLIENT, SECRET = "kubernetes", "s3cret/with+signs"

    def __init__(self, address="127.0.0.1"):
        self._address, self.authority = address, Authority()
        self._key = rsa.generate_private_key(65537, 2048)
        self._lock = threading.Lock()

    def __enter__(self):
        issuer = self

        class Endpoints(Handler):
            def do_GET(self):
                if self.path.startswith("/moved/"):
                    _reply(self, 302, Location=self.path.removeprefix("/moved"))
                else:
                    found = issuer._documents().get(self.path)
                    _reply(self, 200 if found else 404, json.dumps(found).encode())

            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                with issuer._lock:
                    status, body = issuer._refresh(form, self.headers["Authorization"])
                _reply(self, status, json.dumps(body).encode())

        self._server = tls_server(Endpoints, self.authority, "issuer", self._address)
        self.url = f"https://{self._address}:{self._server.server_port}"
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def log_in(self, **changes):
        """Starts afresh, with a session whose id-token has expired. Returns the kubeconfig's user."""
        self.refresh_token, self.refreshes = str(uuid.uuid4()), 0
        self.lifetime, self.secret_in_form, self.left_out = 3600, False, ()
        #: Called when a token has been spent, before the reply leaves.
        self.on_refresh = lambda: None
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": encoded(self.authority.cert),
            "client-id": self.CLIENT,
            "client-secret": self.SECRET,
            "id-token": self.id_token(-600),
            "refresh-token": self.refresh_token,
            **{key.replace("_", "-"): value for key, value in changes.items()},
        }
        return {"auth-provider": {"name": "oidc", "config": {key: value for key, value in config.items() if value}}}

    def id_token(self, lifetime):
        claims = {"iss": self.url, "aud": self.CLIENT, "sub": "olive", "exp": int(time.time() + lifetime)}
        signed = ".".join(_url_safe(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
        return f"{signed}.{_url_safe(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def _documents(self):
        modulus = self._key.public_key().public_numbers().n.to_bytes(256, "big")
        return {
            "/.well-known/openid-configuration": {
                "issuer": self.url,
                "jwks_uri": f"{self.url}/keys",
                "token_endpoint": f"{self.url}/token",
            },
            "/keys": {"keys": [{"kty": "RSA", "alg": "RS256", "kid": "1", "n": _url_safe(modulus), "e": "AQAB"}]},
        }

    def _refresh(self, form, authorization):
        if self.secret_in_form:
            client = [form.get("client_id"), form.get("client_secret")]
        else:
            client = [*map(unquote_plus, base64.b64decode((authorization or "")[6:]).decode().split(":"))]
        if client != [self.CLIENT, self.SECRET]:
            return 401, {"error": "invalid_client"}
        if form["grant_type"] != "refresh_token" or form["refresh_token"] != self.refresh_token:
            self.refresh_token = None
            return 400, {"error": "invalid_grant", "error_description": f"{form['refresh_token']} is spent"}
        self.refreshes += 1
        if "refresh_token" not in self.left_out:
            self.refresh_token = str(uuid.uuid4())
        self.on_refresh()
        tokens = {
            "access_token": "unused",
            "id_token": self.id_token(self.lifetime),
            "refresh_token": self.refresh_token,
        }
        return 200, {key: value for key, value in tokens.items() if key not in self.left_out}


@contextlib.contextmanager
def company_tier(directory):
    """An API tier that also has an `issuer`, a static token, and a certificate from `intermediate`, below `root`."""
    root = Authority()
    intermediate = root.intermediate("company-issuing-ca")
    cert, key = intermediate.issue("company-api", sans=NAMES)
    with Issuer() as issuer:
        files = {
            "company.crt": cert + intermediate.cert,
            "company.key": key,
            "issuer.crt": issuer.authority.cert,
            "tokens.csv": f"{STATIC_TOKEN},admin,admin\n",
        }
        for name, content in files.items():
            (directory / name).write_text(content)
        flags = [
            f"--tls-sni-cert-key={directory}/company.crt,{directory}/company.key",
            f"--token-auth-file={directory}/tokens.csv",
            f"--oidc-issuer-url={issuer.url}",
            f"--oidc-client-id={issuer.CLIENT}",
            f"--oidc-ca-file={directory}/issuer.crt",
            "--oidc-username-prefix=-",
        ]
        with ApiTier(directory, flags={"kube-apiserver": flags}) as tier:
            tier.issuer, tier.root, tier.intermediate, tier.leaf = issuer, root, intermediate, cert
            yield tier
