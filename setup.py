"""What pyproject.toml cannot say: packages gathered from several folders, and the C core."""

from setuptools import Extension, find_namespace_packages, setup

FOLDERS = {
    "vpuemu": "vpuemu",
    "vpuemu.regmaps": "regmaps",
    "vpuemu.driver_c": "driver/c",
    "vpudriver": "driver/vpudriver",
    "vpumodel": "driver/vpumodel",
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(
            f"{package}.{inner}"
            for package, folder in FOLDERS.items()
            for inner in find_namespace_packages(folder, exclude=["*__pycache__"])
        ),
    ],
    ext_modules=[
        Extension(f"vpuemu.native._python_{name}", [f"vpuemu/native/python/{name}.c"])
        for name in ("fields", "lines", "port")
    ],
    cffi_modules=["vpuemu/native/build.py:ffibuilder"],
)
