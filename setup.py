"""cffi's build hook has no pyproject.toml form."""

from setuptools import setup

setup(cffi_modules=["native/build.py:ffi"])
