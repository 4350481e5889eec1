from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - kubernetes (the Python package), where the task runs
options:
  kubeconfig:
    description:
      - The kubeconfig, as a path, several paths joined by C(:), or a map.
      - Defaults to E(K8S_AUTH_KUBECONFIG), then E(KUBECONFIG), C(~/.kube/config) and the pod's service account.
      - Credential plugins, impersonation and proxies work as for kubectl. Like kubectl, a task that refreshes an OIDC
        token saves it in the kubeconfig's file, also in check mode.
    type: raw
  context:
    description: The kubeconfig's context. Defaults to E(K8S_AUTH_CONTEXT), then the current one.
    type: str
  host:
    description: The API server's URL. Defaults to E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: A bearer token. Defaults to E(K8S_AUTH_API_KEY).
    type: str
  ca_cert:
    description: The file of the CA that signed the API server's certificate. Defaults to E(K8S_AUTH_SSL_CA_CERT).
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: The file of a client certificate. Defaults to E(K8S_AUTH_CERT_FILE).
    type: path
    aliases: [cert_file]
  client_key:
    description: The file of that certificate's key. Defaults to E(K8S_AUTH_KEY_FILE).
    type: path
    aliases: [key_file]
  validate_certs:
    description: Whether to verify the API server's certificate. Defaults to E(K8S_AUTH_VERIFY_SSL).
    type: bool
    aliases: [verify_ssl]
"""
