"""The rules that hold only for Cilium, in the groups in which a review runs them.

The module `stack` judges a stack's config. It brings pydantic, so it is imported only where there is a stack.
"""

from . import allow_lists, envoy_limits, features, network_policies, pools, setup, source_ranges

OF_INSTALLATION = (setup,)
OF_ADDRESSES = (source_ranges, pools)
OF_ROUTES = (allow_lists, envoy_limits, features, network_policies)
