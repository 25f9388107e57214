// RUN: triton-opt --split-input-file --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-select-wgmma --select-dots --nvidia-specialize-warps --assign-layouts --nvidia-overlap-products %s | filecheck %s

// CHECK-LABEL: consumer
// CHECK: scf.if
// CHECK: nvg.wgmma
// CHECK: math.exp
// CHECK: scf.for
// CHECK: nvg.wgmma {{.*}} shared memory"
// CHECK-NOT: math.exp
// CHECK: nvg.wgmma {{.*}} overlapped with the next iteration
// CHECK: math.exp
// CHECK: scf.yield
// CHECK: nvg.wgmma {{.*}} overlapped with the next iteration
// CHECK: else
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

// -----

// With one place, the producer may be waiting for the delayed product's before it copies the next tile of the first.
// CHECK-LABEL: consumer
// CHECK-NOT: overlapped
// CHECK: nvg.tma_store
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
  } {tt.num_stages = 1 : i32}
  tt.descriptor_store %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}

// -----

// A lone product runs while its next operand is computed.
// CHECK-LABEL: consumer
// CHECK: math.exp
// CHECK: scf.for
// CHECK-NOT: math.exp
// CHECK: nvg.wgmma {{.*}} overlapped with the next iteration
// CHECK: math.exp
// CHECK: arith.truncf
// CHECK-NEXT: scf.yield
tt.func public @kernel(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32, %stride: i64) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %left = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %right = tt.make_tensor_descriptor %b, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%stride, %one] : <f32>, <tensor<64x64xf32>>
  %row = tt.get_program_id x : i32
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i32 {
    %y = tt.descriptor_load %right[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %s = arith.extf %y : tensor<64x64xf16> to tensor<64x64xf32>
    %e = math.exp %s : tensor<64x64xf32>
    %p = arith.truncf %e : tensor<64x64xf32> to tensor<64x64xf16>
    %v = tt.descriptor_load %left[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %p, %v, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tt.descriptor_store %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}
