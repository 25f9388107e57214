"""The switches that say where CUDA is, and how to run ptxas. Users know them as `knobs.nvidia`."""

from tritium import knobs


class nvidia_knobs(knobs.base_knobs):
    ptxas_path = knobs.text("TRITON_PTXAS_PATH")
    ptxas_options = knobs.text("PTXAS_OPTIONS", compiled=True)
    dump_ptxas_log = knobs.flag("TRITON_DUMP_PTXAS_LOG")
    nvdisasm_path = knobs.text("TRITON_NVDISASM_PATH")
    libdevice_path = knobs.text("TRITON_LIBDEVICE_PATH")
    libcuda_path = knobs.text("TRITON_LIBCUDA_PATH")  # the folder of libcuda.so.1


switches = nvidia_knobs()
