"""What a launch may choose for an AMD GPU, and the switches that say where ROCm is."""

from dataclasses import dataclass

from tritium import knobs
from tritium.backends import Options


@dataclass(frozen=True)
class AmdOptions(Options):
    compiles_gluon = True

    num_stages: int = 2
    waves_per_eu: int = 0
    """Limits the registers so that this many waves fit on each SIMD; 0 leaves it to LLVM."""
    matrix_instr_nonkdim: int = 0
    """The side of an MFMA's result, 16 or 32; 0 chooses by the tile."""
    kpack: int = 0
    """How many matrix instructions share one read of LDS; 0 is as many as make it 16 bytes."""
    allow_flush_denorm: bool = False
    buffer_accesses: bool = True
    plain_pointers: int = 0
    """A bit for each parameter that gets no buffer descriptor. A launch sets it by itself if a storage is too large."""
    guess_alignment: int = 1
    """Takes the sizes and strides of a product's operands for whole vectors. A launch with others turns it off."""
    narrow_strides: bool = True
    """Takes the int64 strides of a gather for 32-bit numbers. A launch with a larger one turns it off."""
    direct_copies: bool | None = None
    """A loop's operands go straight to LDS. By default they do on CDNA 4, which moves 16 bytes a lane that way."""
    ping_pong: bool = True
    """The two waves of a SIMD take turns at a large product."""
    fold_grid: bool = False
    """Numbers the workgroups in rows. A launch turns this on by itself if its grid is larger than HIP allows."""
    schedule_hint: str = "none"
    """Upstream's experimental hint. It is accepted, and changes nothing."""
    llvm_fn_attrs: str | tuple[tuple[str, str], ...] = ""
    """LLVM's attributes for the kernel, which replace Tritium's own: "amdgpu-sched-strategy=max-ilp,noinline"."""
    wgp_cu_mode: str = "wgp"
    """On RDNA, "cu" keeps a workgroup on one compute unit, rather than on a pair."""

    @property
    def function_attributes(self) -> dict[str, str]:
        if not isinstance(self.llvm_fn_attrs, str):
            return dict(self.llvm_fn_attrs)
        pairs = (word.partition("=") for word in self.llvm_fn_attrs.split(","))
        return {name.strip(): value.strip() for name, _, value in pairs if name.strip()}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_ctas != 1:
            raise ValueError(f"{self.arch} has no clusters, so num_ctas must be 1, but got {self.num_ctas}")
        for name, choices in {
            "matrix_instr_nonkdim": (0, 16, 32),
            "kpack": (0, 1, 2, 4),
            "waves_per_eu": range(17),
            "wgp_cu_mode": ("wgp", "cu"),
        }.items():
            if getattr(self, name) not in choices:
                raise ValueError(
                    f"{name} must be one of {', '.join(map(str, choices))}, but got {getattr(self, name)!r}"
                )


class amd_knobs(knobs.base_knobs):
    rocm_path = knobs.text("ROCM_PATH")
    lld_path = knobs.text("TRITON_HIP_LLD_PATH")
    llc_path = knobs.text("TRITIUM_HIP_LLC_PATH")
    device_library_path = knobs.text("HIP_DEVICE_LIB_PATH")
    libhip_path = knobs.text("TRITON_LIBHIP_PATH")
    use_buffer_ops = knobs.flag("AMDGCN_USE_BUFFER_OPS", True, compiled=True)  # the default of `buffer_accesses`
    use_async_copy = knobs.choice("TRITON_HIP_USE_ASYNC_COPY", compiled=True)  # of `direct_copies`
    use_block_pingpong = knobs.choice("TRITON_HIP_USE_BLOCK_PINGPONG", compiled=True)  # of `ping_pong`
    dump_amdgcn = knobs.flag("AMDGCN_ENABLE_DUMP")
    use_buffer_atomics = knobs.idle("AMDGCN_USE_BUFFER_ATOMICS", True)
    buffer_ops_analyze_small_tensor_range = knobs.idle("AMDGCN_ANALYZE_SMALL_TENSOR_RANGE")
    scalarize_packed_fops = knobs.idle("AMDGCN_SCALARIZE_PACKED_FOPS")
    use_in_thread_transpose = knobs.idle("TRITON_HIP_USE_IN_THREAD_TRANSPOSE", None)
    use_coexec_scheduler = knobs.idle("TRITON_HIP_USE_COEXEC_SCHEDULER", None)
    use_expert_scheduling = knobs.idle("TRITON_HIP_USE_EXPERT_SCHEDULING", None)


switches = amd_knobs()
