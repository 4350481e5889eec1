"""Prints the path of conda-forge's Python of the release that is named, fetching it if need be."""

import sys

from ansible_collections.muster.kube.plugins.module_utils._lab import packages

if __name__ == "__main__":
    (release,) = sys.argv[1:]
    print(packages.Bundle(packages.default_cache(), f"python-{release}", (f"python={release}",)).fetch().bin / "python")
