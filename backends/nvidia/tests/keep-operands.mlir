// RUN: triton-opt --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-select-wgmma --select-dots --nvidia-specialize-warps --assign-layouts --nvidia-keep-operands %s | filecheck %s
// RUN: triton-opt --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-select-wgmma --select-dots --nvidia-specialize-warps --assign-layouts --nvidia-keep-operands='registers=64' %s | filecheck %s --check-prefix=FULL

// CHECK-LABEL: consumer
// CHECK: %[[Q:.*]] = ttg.local_load
// CHECK-NEXT: nvg.release {{.*}}after_loads = true
// CHECK: scf.for
// CHECK: nvg.wgmma %[[Q]],

// FULL-LABEL: consumer
// FULL-NOT: ttg.local_load
tt.func public @kernel(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32, %stride: i64) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %left = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %right = tt.make_tensor_descriptor %b, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%stride, %one] : <f32>, <tensor<64x64xf32>>
  %row = tt.get_program_id x : i32
  %q = tt.descriptor_load %left[%row, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i32 {
    %y = tt.descriptor_load %right[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %s = tt.dot %q, %y, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %e = math.exp %s : tensor<64x64xf32>
    %p = arith.truncf %e : tensor<64x64xf32> to tensor<64x64xf16>
    %v = tt.descriptor_load %left[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %p, %v, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tt.descriptor_store %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}
