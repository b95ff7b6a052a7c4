# Compiles src/backends/cpu/kernels once for each instruction set and dtype, and adds the results
# to `objects`. Only these files get instruction set flags, so the library loads on any processor.
set(flags_avx2 -mavx2 -mfma -mf16c -mprfchw) # processors that lack PREFETCHW ignore it
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  # By default GCC clears a small struct with `rep stos`, which takes longer than a short row.
  list(APPEND flags_avx2 -mstringop-strategy=vector_loop)
endif()
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
if(EDGEWISE_EMULATE_AVX512)
  set(flags_avx512 -isystem ${PROJECT_SOURCE_DIR}/tests/c/simde -Wno-psabi)
  target_compile_definitions(edgewise_core PRIVATE EW_EMULATE_AVX512)
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS src/backends/cpu/kernels/*.c)
foreach(isa IN LISTS EDGEWISE_ISAS)
  string(TOUPPER ${isa} ISA)
  target_compile_definitions(edgewise_core PRIVATE EW_HAVE_${ISA})
  foreach(dtype f32 f64 f16 bf16)
    string(TOUPPER ${dtype} DTYPE)
    set(target kernels_${isa}_${dtype})
    add_library(${target} OBJECT ${kernel_sources})
    target_link_libraries(${target} PRIVATE edgewise_internal)
    target_compile_definitions(${target} PRIVATE EW_ISA_${ISA} EW_DTYPE_${DTYPE}
                                                 EW_VARIANT=${isa}_${dtype})
    # The kernels say what to unroll and vectorise: -O3 only doubles their size and build time.
    target_compile_options(${target} PRIVATE ${flags_${isa}} $<$<CONFIG:Release>:-O2>)
    if(EDGEWISE_SANITIZE OR EDGEWISE_EMULATE_AVX512)
      target_compile_definitions(${target} PRIVATE EW_NO_UNROLL)
    endif()
    list(APPEND objects $<TARGET_OBJECTS:${target}>)
  endforeach()
endforeach()
