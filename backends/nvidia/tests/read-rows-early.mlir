// RUN: triton-opt --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-select-wgmma --select-dots --nvidia-specialize-warps --assign-layouts --nvidia-overlap-products --nvidia-schedule-wgmma %s | filecheck %s
// RUN: triton-opt --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-select-wgmma --select-dots --nvidia-specialize-warps --assign-layouts --nvidia-overlap-products=registers=70 %s | filecheck %s --check-prefix=TIGHT

// The row is read before the products start. The fence of its place runs under the last one, not after the wait.
// CHECK-LABEL: consumer
// CHECK: nvg.acquire
// CHECK: ttg.local_load
// CHECK: nvg.wgmma {{.*}}shared memory
// CHECK: nvg.wgmma {{.*}}registers
// CHECK-NEXT: nvg.proxy_fence
// CHECK-NEXT: nvg.wgmma_wait
// CHECK-NOT: after_loads

// With no registers to spare it stays where it is needed.
// TIGHT-LABEL: consumer
// TIGHT: nvg.wgmma
// TIGHT: ttg.local_load
tt.func public @kernel(%a: !tt.ptr<f16>, %b: !tt.ptr<f32>, %c: !tt.ptr<f32>, %n: i32, %stride: i64) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %tiles = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %rows = tt.make_tensor_descriptor %b, [%n], [%one] : <f32>, <tensor<64xf32>>
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%stride, %one] : <f32>, <tensor<64x64xf32>>
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i32 {
    %x = tt.descriptor_load %tiles[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %s = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %row = tt.descriptor_load %rows[%k] : !tt.tensordesc<tensor<64xf32>> -> tensor<64xf32>
    %wide = tt.expand_dims %row {axis = 0 : i32} : tensor<64xf32> -> tensor<1x64xf32>
    %all = tt.broadcast %wide : tensor<1x64xf32> -> tensor<64x64xf32>
    %less = arith.subf %s, %all : tensor<64x64xf32>
    %p = arith.truncf %less : tensor<64x64xf32> to tensor<64x64xf16>
    %next = tt.dot %p, %x, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  } {tt.num_stages = 1 : i32}
  tt.descriptor_store %out[%c0, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}
