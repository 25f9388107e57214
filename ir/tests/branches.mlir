// RUN: triton-opt --split-input-file --verify-diagnostics %s | filecheck %s

// CHECK-LABEL: @early_return
// CHECK-NEXT: scf.if %done {
// CHECK-NEXT: } else {
// CHECK-NEXT:   tt.store %p, %x
// CHECK-NEXT: }
// CHECK-NEXT: tt.return
tt.func @early_return(%p: !tt.ptr<i32>, %x: i32, %done: i1) {
  cf.cond_br %done, ^exit, ^work
^exit:
  tt.return
^work:
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
^unreachable:
  cf.br ^work
}

// -----

// CHECK-LABEL: @diamond
// CHECK-NEXT: %merged = scf.if %c -> (i32) {
// CHECK-NEXT:   scf.yield %x
// CHECK-NEXT: } else {
// CHECK-NEXT:   scf.yield %y
// CHECK-NEXT: }
// CHECK-NEXT: tt.return %merged
tt.func @diamond(%c: i1, %x: i32, %y: i32) -> i32 {
  cf.cond_br %c, ^join(%x : i32), ^join(%y : i32)
^join(%merged: i32):
  tt.return %merged : i32
}

// -----

tt.func @loop(%c: i1) {
  cf.br ^head
^head:
  // expected-error @+1 {{branches may not form a loop}}
  cf.cond_br %c, ^head, ^exit
^exit:
  tt.return
}

// -----

tt.func @nowhere() {
  cf.br ^missing // expected-error {{goes to ^missing, which is not defined}}
}

// -----

// A descriptor from the host is made in the kernel, and a load that drops dimensions is a load and a reshape.
// CHECK-LABEL: @host_descriptor(%d: !tt.ptr<f16>,
// CHECK-NEXT: %[[MADE:.*]] = tt.make_tensor_descriptor %d, [%rows, %columns], [%pitch, %one]
// CHECK-NEXT: %[[BLOCK:.*]] = tt.descriptor_load %[[MADE]][%rows, %rows]
// CHECK-NEXT: %row = tt.reshape %[[BLOCK]] : tensor<1x16xf16> -> tensor<16xf16>
tt.func public @host_descriptor(%d: !tt.tensordesc<tensor<1x16xf16>>, %rows: i32, %columns: i32, %pitch: i64, %one: i64) {
  %row = tt.descriptor_load %d[%rows, %rows] : !tt.tensordesc<tensor<1x16xf16>> -> tensor<16xf16>
  tt.return
}
