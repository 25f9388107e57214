// RUN: triton-opt --simplify --annotate-accesses --select-dots --assign-layouts --hoist-loads %s | filecheck %s

// CHECK-LABEL: @loads
// CHECK: %first = tt.load
// CHECK: %weight = tt.load
// CHECK: tt.store
// What the store may have written is read after it, and what an assertion may protect after that.
// CHECK: %again = tt.load
// CHECK: tt.assert
// CHECK: %checked = tt.load
tt.func @loads(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %w: !tt.ptr<f32>, %i: i32, %is_valid: i1) -> (f32, f32, f32) {
  %first = tt.load %x : !tt.ptr<f32>
  tt.store %y, %first : !tt.ptr<f32>
  %place = tt.addptr %w, %i : !tt.ptr<f32>, i32
  %weight = tt.load %place : !tt.ptr<f32>
  %near = tt.addptr %y, %i : !tt.ptr<f32>, i32
  %again = tt.load %near : !tt.ptr<f32>
  tt.assert %is_valid, "out of range" : i1
  tt.store %y, %again : !tt.ptr<f32>
  %far = tt.addptr %x, %i : !tt.ptr<f32>, i32
  %checked = tt.load %far : !tt.ptr<f32>
  tt.return %weight, %again, %checked : f32, f32, f32
}
