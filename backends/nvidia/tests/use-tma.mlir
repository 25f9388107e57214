// RUN: triton-opt --split-input-file --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --dce %s | filecheck %s

// CHECK-LABEL: @kernel
// CHECK: %[[LEFT:.*]] = nvg.tensor_map {array = 0
// CHECK: %x = nvg.tma_load %[[LEFT]], [%row, %k]
// CHECK: %y = nvg.tma_load
// CHECK: nvg.tma_store {{.*}}, [%row, %c0], %total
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
    %x = tt.descriptor_load %left[%row, %k] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %y = tt.descriptor_load %right[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %x, %y, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tt.descriptor_store %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}

// -----

// The engine is not ordered with the threads, so what the kernel also writes stays with them.
// CHECK-LABEL: @in_place
// CHECK: tt.load {{.*}}missed = "not done by TMA: the kernel may change what it reads"
// CHECK-NOT: nvg.tma
tt.func public @in_place(%a: !tt.ptr<f16>, %n: i32, %stride: i64) {
  %one = arith.constant 1 : i64
  %tile = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %x = tt.descriptor_load %tile[%n, %n] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
  tt.descriptor_store %tile[%n, %n], %x : !tt.tensordesc<tensor<64x64xf16>>, tensor<64x64xf16>
  tt.return
}

// -----

// CHECK-LABEL: @adds
// CHECK: nvg.tma_store {{.*}} %total {adds = true
tt.func public @adds(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32, %stride: i64) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %left = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %right = tt.make_tensor_descriptor %b, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%stride, %one] : <f32>, <tensor<64x64xf32>>
  %row = tt.get_program_id x : i32
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i32 {
    %x = tt.descriptor_load %left[%row, %k] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %y = tt.descriptor_load %right[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %x, %y, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tt.descriptor_reduce add, %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  tt.return
}

// -----

// Every tile has arrived before the epilogue tells other programs anything.
// CHECK-LABEL: @signals
// CHECK-COUNT-2: nvg.tma_load
// CHECK-NOT: nvg.tma_store
tt.func public @signals(%flag: !tt.ptr<i32>, %a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32, %stride: i64) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %left = tt.make_tensor_descriptor %a, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %right = tt.make_tensor_descriptor %b, [%n, %n], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%stride, %one] : <f32>, <tensor<64x64xf32>>
  %row = tt.get_program_id x : i32
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i32 {
    %x = tt.descriptor_load %left[%row, %k] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %y = tt.descriptor_load %right[%k, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %x, %y, %sum : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tt.descriptor_store %out[%row, %c0], %total : !tt.tensordesc<tensor<64x64xf32>>, tensor<64x64xf32>
  %old = tt.atomic_rmw add, release, gpu, %flag, %c64 : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
