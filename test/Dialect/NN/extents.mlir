// The syntax of extents, and the canonical form that they print in.
// RUN: tenon-opt %s | tenon-opt | FileCheck %s

// CHECK-LABEL: @syntax
// CHECK-SAME: test.a = #nn.extents<>
// CHECK-SAME: test.b = #nn.extents<0, -1, 9223372036854775807, -9223372036854775808>
// CHECK-SAME: test.c = #nn.extents<batch, batch, "batch size", "2d", "a\22b">
// CHECK-SAME: test.d = #nn.extents<min, f32, dense, x4>
// CHECK-SAME: test.e = #nn.extents<-1*n + 4, m - 2*n - 1>
func.func private @syntax() attributes {
  test.a = #nn.extents<>,
  test.b = #nn.extents<0, -1, 9223372036854775807, -9223372036854775808>,
  test.c = #nn.extents<batch, "batch", "batch size", "2d", "a\"b">,
  test.d = #nn.extents<min, f32, dense, x4>,
  test.e = #nn.extents<4 - n, m - 2*n - 1>
}

// CHECK-LABEL: @polynomials
// CHECK-SAME: test.a = #nn.extents<14, 2*n, 0, 3>
// CHECK-SAME: test.b = #nn.extents<m + n + 1, 6*m*n, 2*m*n, n + n*n>
func.func private @polynomials() attributes {
  test.a = #nn.extents<2 + 3*4, n + n, 0*n, n + 3 - n>,
  test.b = #nn.extents<1 + n + m, n*2*m*3, n*m + m*n, n*n + n>
}

// CHECK-LABEL: @division
// CHECK-SAME: test.a = #nn.extents<3, -4, n, 2*n + 1>
// CHECK-SAME: test.b = #nn.extents<div(n + 1, 2) - 1, div(n, 2), div(n, 2) + m>
// CHECK-SAME: test.c = #nn.extents<div(n, 6), div(n + 3, 4)>
// CHECK-SAME: test.d = #nn.extents<12*m, 1, 0, div(m, n)>
func.func private @division() attributes {
  test.a = #nn.extents<div(7, 2), div(-7, 2), div(n, 1), div(8*n + 7, 4)>,
  test.b = #nn.extents<div(n - 1, 2), div(2*n + 1, 4), div(2*m + n, 2)>,
  test.c = #nn.extents<div(div(n, 2), 3), div(div(n + 1, 2) + 1, 2)>,
  test.d = #nn.extents<div(384*m*n, 32*n), div(n + 1, n + 1), div(0, n), div(m, n)>
}

// CHECK-LABEL: @extremes
// CHECK-SAME: test.a = #nn.extents<2, 3, n, 0, n, 2*n>
// CHECK-SAME: test.b = #nn.extents<max(m, n), min(n, 3), max(k, m, n + 1), max(n - 1, 0)>
// CHECK-SAME: test.c = #nn.extents<n, n, n>
func.func private @extremes() attributes {
  test.a = #nn.extents<min(2, 3), max(2, 3), max(n, 0), min(n, 0), min(n, n + 1), max(n, 2*n)>,
  test.b = #nn.extents<max(n, m), min(5, min(3, n)), max(max(n, m), max(k, n + 1)), max(0, n - 1)>,
  test.c = #nn.extents<min(n, max(m, n)), max(n, min(m, n)), min(n, 9223372036854775807)>
}

// CHECK-LABEL: @broadcasts
// CHECK-SAME: test.a = #nn.extents<n, n, n, 4, 0>
// CHECK-SAME: test.b = #nn.extents<broadcast(m, n), broadcast(m, n), n, broadcast(min(n, 1), n)>
func.func private @broadcasts() attributes {
  test.a = #nn.extents<broadcast(n, 1), broadcast(1, n), broadcast(n, n), broadcast(n, 4), broadcast(0, n)>,
  test.b = #nn.extents<broadcast(n, m), broadcast(m, broadcast(n, m)), broadcast(min(n, 512), n), broadcast(n, min(n, 1))>
}

// CHECK-LABEL: @in_types
// CHECK-SAME: (tensor<?x8x?xf32, #nn.extents<batch, 2*length + 1>>)
func.func private @in_types(tensor<?x8x?xf32, #nn.extents<batch, 1 + length*2>>)

// CHECK-LABEL: @sums
// CHECK-SAME: test.a = #nn.extents<2*(m + n), n, 3>
// CHECK-SAME: test.b = #nn.extents<m>
func.func private @sums() attributes {
  test.a = #nn.extents<(n + m) + (m + n), (n), (1 + 2)>,
  test.b = #nn.extents<min(m, (m + n))>
}
