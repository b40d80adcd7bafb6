"""GPU kernels in Python and C#, compiled when a wheel is built: `import gpubuild as gb`."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from gpubuild_runtime import *  # noqa: F403
else:
    # setuptools imports this package for every project in the environment, and so must not be made
    # to import NumPy.
    def __getattr__(name: str) -> object:
        import gpubuild_runtime

        is_private = name in vars(gpubuild_runtime) or name.startswith("_")
        if is_private and name != "__all__" and name not in gpubuild_runtime.__all__:
            raise AttributeError(f"module 'gpubuild' has no attribute {name!r}", name=name)
        value = globals()[name] = getattr(gpubuild_runtime, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
