// RUN: triton-opt --lower-float8 %s | filecheck %s

// CHECK: tt.func public @square(%p: !tt.ptr<i8>)
// CHECK: tt.load %p : !tt.ptr<i8>
// CHECK: arith.mulf {{.*}} : f32
// CHECK: %[[BYTE:.*]] = arith.trunci {{.*}} : i32 to i8
// CHECK-NEXT: tt.store %p, %[[BYTE]] : !tt.ptr<i8>
tt.func @square(%p: !tt.ptr<f8E5M2>) {
  %x = tt.load %p : !tt.ptr<f8E5M2>
  %y = arith.mulf %x, %x : f8E5M2
  tt.store %p, %y : !tt.ptr<f8E5M2>
  tt.return
}
