#!/bin/bash
# Installs vLLM, as its makers publish it, in $TOOLS/vllm, and makes it run on the CPU for the tests.
#
# setup-vllm.sh older|newer installs another supported release in $TOOLS/vllm-older or vllm-newer,
# a folder that goes on PYTHONPATH and so shares the first one's PyTorch.
#
# The published wheel has only GPU kernels, and vLLM's own CPU build needs sources that PyPI lacks.
# So this compiles the few kernels that the tests use from its source archive. Without
# AVX-512 it leaves them out, and the tests that run a model skip.
source "$(dirname "$0")/common.sh"

python=$TOOLS/vllm/bin/python
uv=$VENV/bin/uv

# Unpacks the release's C++ sources as ./csrc.
fetch_kernels() {
    local url
    url=$("$uv" pip compile --quiet --python "$python" --no-deps --format pylock.toml - \
        <<<"$wanted" | sed -nE 's/^sdist = \{ url = "([^"]+)".*/\1/p')
    curl --fail --silent --show-error --location --retry 3 --output source.tar.gz "$url"
    tar -xf source.tar.gz --strip-components 1 --wildcards '*/csrc/cpu' '*/csrc/core'
}

# Keeps bfloat16 and heads of 64. Without oneDNN and shared memory, vLLM falls back on PyTorch.
trim_kernels() (
    cd csrc/cpu
    sed -i -E 's/^(HEAD_DIMS_32 =).*/\1 [64]/; s/^(HEAD_DIMS_16 =).*/\1 []/
        s/\["VEC", "VEC16"\]/["VEC"]/; s/\("fp8_e4m3", "fp8_e5m2"\)/["fp8_e4m3"]/' \
        generate_cpu_attn_dispatch.py
    quietly "$python" generate_cpu_attn_dispatch.py
    sed -i -E '/^#define VLLM_DISPATCH_CASE_FLOATING_TYPES\(/,/^$/{/::Float,/d; s/.*::Half.*//}' \
        cpu_types_x86.hpp
    # In one unit with the kernels, the bindings must not repeat their default arguments.
    sed -i -E '/Helper function to release oneDNN/,/^#endif/{/^#endif/!d}
        s/"init_shm_manager/"unbuilt_shm_manager/
        s/((double|bool) \w+) = [^,)]+([,)])/\1\3/g' torch_bindings.cpp
)

# compile OPTIMISATION FILE...: as one unit, since PyTorch's headers take most of the time.
compile() {
    local file
    for file in "${@:2}"; do
        [[ ! -f csrc/cpu/$file.cpp ]] || echo "#include \"$file.cpp\""
    done >"unit$1.cpp"
    quietly g++ -c "$1" "unit$1.cpp" -std=gnu++20 -w -fPIC -fopenmp -mf16c -mfma \
        -mavx512{f,vl,bw,dq} -DVLLM_{CPU_EXTENSION,NUMA_DISABLED,STANDALONE_CPU_MRV2} \
        -DTORCH_EXTENSION_NAME=_C -DPy_LIMITED_API=3 -Icsrc -Icsrc/cpu -I"$torch/include" \
        -I"$torch/include/torch/csrc/api/include" \
        -I"$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')"
}

# link LIBRARY: the bindings name every kernel, so those that were not compiled become traps.
link() {
    local command=(g++ -shared -fopenmp unit*.o -o "$1" -L"$torch/lib" -ltorch -ltorch_cpu -lc10)
    "${command[@]}"
    LD_LIBRARY_PATH=$torch/lib ldd -r "$1" |
        sed -nE 's/^undefined symbol: (_Z\w+).*/void \1(void) { __builtin_trap(); }/p' >traps.c
    "${command[@]}" -fPIC -x c traps.c
}

# build_kernels LIBRARY
build_kernels() (
    torch=$(echo "$TOOLS"/vllm/lib/*/site-packages/torch)
    work=$(mktemp -d "$TOOLS/download.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    fetch_kernels
    trim_kernels
    compile -O1 cpu_attn activation layernorm pos_encoding
    compile -O0 torch_bindings utils block_table input_batch cpu_isa spec_decode_utils \
        sampling_kernels sgl-kernels/fla mamba_cpu mla_decode
    link "$1"
)

# vLLM runs without Triton only on other processors, and must not look for bfloat16 or AMX kernels.
patch_for_cpu() {
    sed -i 's/if cls.get_cpu_architecture() == CpuArchEnum.X86 and not HAS_TRITON:/if False:/
        s/return not HAS_TRITON and cls.get_cpu_architecture() != CpuArchEnum.X86/return True/' \
        "$1/platforms/cpu.py"
    local probe='torch\.cpu\._is_(avx512_bf16|amx_tile)_supported\(\)'
    grep -rlZE --include '*.py' "$probe" "$1" | xargs -0 sed -i -E "s/$probe/False/g"
}

case ${1:-} in
older) wanted=vllm==0.33.0 also=() ;;
newer) wanted=vllm==0.36.0 also=(meteorjson==3.13.0) ;;
*) wanted=vllm==0.35.0 ;;
esac
prefix=$TOOLS/vllm${1:+-$1}
[[ ! ${1:-} ]] || scripts/setup-vllm.sh
lock "${prefix##*/}"
[[ -f $prefix/.made && $(<"$prefix/.made") == "$wanted" ]] && exit
scripts/packages.sh vllm
scripts/setup-python.sh

say "installing $wanted, which is several gigabytes, and compiling its CPU kernels"
rm -rf "$prefix"
if [[ ${1:-} ]]; then
    quietly "$uv" pip install --python "$python" --target "$prefix" --no-deps "$wanted" "${also[@]}"
    package=$prefix/vllm
else
    quietly "$uv" venv --python "$VENV/bin/python" "$prefix"
    quietly "$uv" pip install --python "$python" "$wanted" 'pytest>=8' pytest-timeout
    package=$(echo "$prefix"/lib/*/site-packages/vllm)
fi
if grep -q avx512f /proc/cpuinfo; then
    build_kernels "$package/_C_AVX512.abi3.so"
fi
patch_for_cpu "$package"
echo "$wanted" >"$prefix/.made"
