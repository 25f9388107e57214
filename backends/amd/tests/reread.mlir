// RUN: triton-opt --annotate-accesses --amd-choose-instructions --assign-layouts --amd-reread-operands='registers=256' %s \
// RUN:   | filecheck %s --check-prefix=ROOMY
// RUN: triton-opt --annotate-accesses --amd-choose-instructions --assign-layouts --amd-reread-operands='registers=32' %s \
// RUN:   | filecheck %s --check-prefix=TIGHT

// ROOMY: ttg.local_load
// ROOMY: scf.for
// ROOMY-NOT: ttg.local_load

// TIGHT: ttg.local_alloc
// TIGHT-NOT: ttg.local_load
// TIGHT: scf.for
// TIGHT: ttg.local_load
// TIGHT-NEXT: ttg.mma
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  tt.func @accumulate(%x: !tt.ptr<f16>, %n: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %b = arith.constant dense<1.0> : tensor<32x32xf16>
    %init = arith.constant dense<0.0> : tensor<32x32xf32>
    %flat = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
    %offsets = tt.reshape %flat : tensor<1024xi32> -> tensor<32x32xi32>
    %base = tt.splat %x : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
    %p = tt.addptr %base, %offsets : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
    %a = tt.load %p : tensor<32x32x!tt.ptr<f16>>
    %total = scf.for %i = %zero to %n step %one iter_args(%sum = %init) -> (tensor<32x32xf32>) : i32 {
      %next = tt.dot %a, %b, %sum : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
      scf.yield %next : tensor<32x32xf32>
    }
    tt.print " total: " {hex = false, isSigned = array<i32: 0>} : %total : tensor<32x32xf32>
    tt.return
  }
}
