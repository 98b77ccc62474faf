// table[at] / by, rounded down.
!table = tensor<?xi32, #nn.extents<n>>
!at = tensor<?xi32, #nn.extents<m>>
!by = tensor<?xi32, #nn.extents<k>>

func.func @main(%table: !table, %at: !at, %by: !by) -> !at {
  %result = linalg.map ins(%at, %by : !at, !by) outs(%at : !at) (%place: i32, %divisor: i32) {
    %index = arith.index_cast %place : i32 to index
    %element = tensor.extract %table[%index] : !table
    %quotient = arith.floordivsi %element, %divisor : i32
    linalg.yield %quotient : i32
  }
  return %result : !at
}
