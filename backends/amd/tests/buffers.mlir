// RUN: triton-opt --simplify=target=hip:gfx942 --amd-measure-reaches --annotate-accesses --select-dots --assign-layouts \
// RUN:   --allocate-shared --insert-barriers --amd-use-buffers %s | filecheck %s

// A scalar part of the mask becomes the condition. %y is read atomically, so it stays a pointer.
// CHECK-LABEL: @copy
// CHECK: %[[BIAS:.*]] = arith.constant 2139095040 : i32
// CHECK: tt.splat %[[BIAS]] : i32 -> tensor<64xi32
// CHECK: arith.muli %i
// CHECK: amdg.buffer_load %x, %p mask %inside condition %flag
// CHECK: tt.atomic_rmw
tt.func @copy(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %n: i32, %flag: i1) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %limit = tt.splat %n : i32 -> tensor<64xi32>
  %inside = arith.cmpi slt, %i, %limit : tensor<64xi32>
  %all = tt.splat %flag : i1 -> tensor<64xi1>
  %mask = arith.andi %inside, %all : tensor<64xi1>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %p = tt.addptr %base, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %v = tt.load %p, %mask : tensor<64x!tt.ptr<f32>>
  %q = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %old = tt.atomic_rmw fadd, relaxed, gpu, %q, %v : (tensor<64x!tt.ptr<f32>>, tensor<64xf32>) -> tensor<64xf32>
  tt.return
}
