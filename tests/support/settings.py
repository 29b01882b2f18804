"""A `Setting` for tests that call a stage directly."""

from xeplan.models.request import Request, Setting


def setting_for(llvm="main", long_vectors=False, donor_scheme=False, **keys):
    request = Request(llvm=llvm, long_vectors=long_vectors, donor_scheme=donor_scheme)
    return Setting(compiler=request.compiler, **keys)
