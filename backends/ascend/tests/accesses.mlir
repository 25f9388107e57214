// RUN: triton-opt --npu-lower-accesses --npu-lock-atomics --canonicalize --dce --split-input-file %s | filecheck %s

// A masked run is one copy, whose size the mask gives.
// CHECK-LABEL: @copy(
// CHECK: %[[BUFFER:.*]] = npu.alloc
// CHECK: npu.fill %[[BUFFER]]
// CHECK: npu.copy_in
// CHECK: npu.freeze %[[BUFFER]]
// CHECK: npu.copy_out
// CHECK-NOT: scf.for
tt.func public @copy(%x: !tt.ptr<f32>, %n: i32) {
  %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
  %limit = tt.splat %n : i32 -> tensor<64xi32>
  %mask = arith.cmpi slt, %i, %limit : tensor<64xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %p = tt.addptr %base, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %v = tt.load %p, %mask : tensor<64x!tt.ptr<f32>>
  tt.store %p, %v : tensor<64x!tt.ptr<f32>>
  tt.return
}

// -----

// A masked element is never touched, and its address is recomputed on scalars.
// CHECK-LABEL: @gather(
// CHECK: scf.for %[[I:\w+]] =
// CHECK: arith.muli %[[I]], %[[I]] : i32
// CHECK: scf.if
// CHECK-NEXT: npu.load_scalar
// CHECK: npu.with_element
tt.func public @gather(%x: !tt.ptr<f32>, %n: i32) {
  %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
  %squares = arith.muli %i, %i : tensor<64xi32>
  %limit = tt.splat %n : i32 -> tensor<64xi32>
  %mask = arith.cmpi slt, %squares, %limit : tensor<64xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %p = tt.addptr %base, %squares : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %v = tt.load %p, %mask : tensor<64x!tt.ptr<f32>>
  tt.print "v" {hex = false, isSigned = array<i32: 0>} : %v : tensor<64xf32>
  tt.return
}

// -----

// The copy engine can add, so no lock is needed until the old value is.
// CHECK-LABEL: @count(
// CHECK-NOT: npu.lock
// CHECK: npu.copy_out {{.*}}add
tt.func public @count(%x: !tt.ptr<i32>, %n: i32) {
  %old = tt.atomic_rmw add, acq_rel, gpu, %x, %n : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

// -----

// Every block passes the lock, even one that skips the atomic.
// CHECK-LABEL: @ticket(
// CHECK: npu.lock
// CHECK-NEXT: scf.if
// CHECK: npu.copy_in
// CHECK: npu.copy_out
// CHECK: gpu.barrier
// CHECK-NEXT: npu.unlock
tt.func public @ticket(%x: !tt.ptr<i32>, %n: i32, %wanted: i1) {
  %old = tt.atomic_rmw add, acq_rel, gpu, %x, %n, %wanted : (!tt.ptr<i32>, i32, i1) -> i32
  tt.print "ticket" {hex = false, isSigned = array<i32: 1>} : %old : i32
  tt.return
}
