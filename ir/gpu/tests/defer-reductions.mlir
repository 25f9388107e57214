// RUN: triton-opt --simplify --defer-reductions %s | filecheck %s

// CHECK-LABEL: @sum
// CHECK: arith.constant dense<-0.0
// CHECK: scf.for
// CHECK-NOT: tt.reduce
// CHECK: arith.addf {{.*}} tensor<512xf32>
// CHECK: scf.yield
// CHECK: tt.reduce
// CHECK: arith.addf %first
tt.func @sum(%p: tensor<512x!tt.ptr<f32>>, %first: f32, %n: i32) -> f32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %last = scf.for %i = %zero to %n step %one iter_args(%total = %first) -> (f32) : i32 {
    %x = tt.load %p : tensor<512x!tt.ptr<f32>>
    %part = "tt.reduce"(%x) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<512xf32>) -> f32
    %next = arith.addf %total, %part : f32
    scf.yield %next : f32
  }
  tt.return %last : f32
}

// CHECK-LABEL: @maximum
// CHECK-NOT: tt.reduce
// CHECK: scf.yield
// CHECK: tt.reduce
// CHECK: arith.maxnumf %first
tt.func @maximum(%p: tensor<512x!tt.ptr<f32>>, %first: f32, %n: i32) -> f32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %last = scf.for %i = %zero to %n step %one iter_args(%total = %first) -> (f32) : i32 {
    %x = tt.load %p : tensor<512x!tt.ptr<f32>>
    %all = tt.splat %total : f32 -> tensor<512xf32>
    %higher = arith.maxnumf %x, %all : tensor<512xf32>
    %next = "tt.reduce"(%higher) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.maxnumf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<512xf32>) -> f32
    scf.yield %next : f32
  }
  tt.return %last : f32
}

// Here the total counts once for each element.
// CHECK-LABEL: @repeated
// CHECK: tt.reduce
// CHECK: scf.yield
tt.func @repeated(%p: tensor<512x!tt.ptr<f32>>, %first: f32, %n: i32) -> f32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %last = scf.for %i = %zero to %n step %one iter_args(%total = %first) -> (f32) : i32 {
    %x = tt.load %p : tensor<512x!tt.ptr<f32>>
    %all = tt.splat %total : f32 -> tensor<512xf32>
    %more = arith.addf %x, %all : tensor<512xf32>
    %next = "tt.reduce"(%more) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<512xf32>) -> f32
    scf.yield %next : f32
  }
  tt.return %last : f32
}

// CHECK-LABEL: @sum_of_maxima
// CHECK: tt.reduce
// CHECK: scf.yield
tt.func @sum_of_maxima(%p: tensor<512x!tt.ptr<f32>>, %first: f32, %n: i32) -> f32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %last = scf.for %i = %zero to %n step %one iter_args(%total = %first) -> (f32) : i32 {
    %x = tt.load %p : tensor<512x!tt.ptr<f32>>
    %part = "tt.reduce"(%x) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.maxnumf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<512xf32>) -> f32
    %next = arith.addf %total, %part : f32
    scf.yield %next : f32
  }
  tt.return %last : f32
}

// CHECK-LABEL: @halves
// CHECK: tt.reduce
// CHECK: scf.yield
tt.func @halves(%p: tensor<512x!tt.ptr<f16>>, %first: f16, %n: i32) -> f16 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %last = scf.for %i = %zero to %n step %one iter_args(%total = %first) -> (f16) : i32 {
    %x = tt.load %p : tensor<512x!tt.ptr<f16>>
    %part = "tt.reduce"(%x) <{axis = 0 : i32}> ({
    ^bb0(%a: f16, %b: f16):
      %c = arith.addf %a, %b : f16
      tt.reduce.return %c : f16
    }) : (tensor<512xf16>) -> f16
    %next = arith.addf %total, %part : f16
    scf.yield %next : f16
  }
  tt.return %last : f16
}
