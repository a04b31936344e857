"""A KV connector for vLLM, which finds it through `"kv_connector_module_path": "kvstow.vllm"`."""

import vllm

from ..errors import UnsupportedError

# The connector's contract changes with every release, and a misreading would give wrong state.
_RELEASES = ("0.33", "0.35", "0.36")

if ".".join(vllm.__version__.split(".")[:2]) not in _RELEASES:
    raise UnsupportedError(
        f"kvstow supports vLLM {', '.join(_RELEASES)}, but this is vLLM {vllm.__version__}"
    )

from .connector import KvstowConnector  # noqa: E402

__all__ = ["KvstowConnector"]
