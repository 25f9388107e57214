// RUN: triton-opt --split-input-file --simplify='target=cuda:90 keep_descriptors=true' --nvidia-use-tma --nvidia-make-persistent --canonicalize --dce %s | filecheck %s

// CHECK: nvg.persistent
// CHECK: @kernel({{.*}}, %programs_x: i32, %programs_y: i32, %programs_z: i32)
// CHECK: %[[BLOCK:.*]] = tt.get_program_id x
// CHECK: %[[BLOCKS:.*]] = tt.get_num_programs x
// CHECK: scf.for %[[PROGRAM:.*]] = %[[BLOCK]] to {{.*}} step %[[BLOCKS]]
// CHECK: %row = arith.remui %[[PROGRAM]], %programs_x
// CHECK: nvg.tma_store
// CHECK-NEXT: independent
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
