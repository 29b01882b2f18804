// Softmax over rows of 64.
#x_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [16, 16]>
#zero_layout = #xegpu.slice<#xegpu.layout<sg_layout = [8, 1], sg_data = [16, 16], lane_layout = [1, 16], lane_data = [1, 1]>, dims = [1]>
#x_layout2 = #xegpu.slice<#xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], lane_layout = [1, 16], lane_data = [1, 1]>, dims = [1]>
#maxs_col_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], lane_layout = [1, 16], lane_data = [1, 1]>
#maxs_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [8, 16]>
#x_tiles_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [2, 64]>
gpu.module @softmax [#xevm.target<chip = "bmg">] {
  gpu.func @softmax(%X: memref<1024x64xf32>, %Y: memref<1024x64xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, intel_reqd_sub_group_size = 16 : i32} {
    %c0 = arith.constant 0 : index
    %c128 = arith.constant 128 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c128 : index
    %tx = xegpu.create_nd_tdesc %X : memref<1024x64xf32> -> !xegpu.tensor_desc<128x64xf32, #x_layout>
    %x = xegpu.load_nd %tx[%m, %c0] {layout = #x_layout} : !xegpu.tensor_desc<128x64xf32, #x_layout> -> vector<128x64xf32>
    %x_tiles = xegpu.convert_layout %x <{input_layout = #x_layout, target_layout = #x_tiles_layout}> {layout_result_0 = #x_tiles_layout} : vector<128x64xf32>
    %x_tiles2 = xegpu.convert_layout %x <{input_layout = #x_layout, target_layout = #maxs_layout}> {layout_result_0 = #maxs_layout} : vector<128x64xf32>
    %zero = arith.constant {layout_result_0 = #zero_layout} dense<0.0> : vector<128xf32>
    %ninf = arith.constant {layout_result_0 = #zero_layout} dense<0xFF800000> : vector<128xf32>
    %max = vector.multi_reduction <maximumf>, %x_tiles, %ninf {layout_result_0 = #x_layout2} [1] : vector<128x64xf32> to vector<128xf32>
    %maxs_col = vector.shape_cast %max {layout_result_0 = #maxs_col_layout} : vector<128xf32> to vector<128x1xf32>
    %maxs = vector.broadcast %maxs_col {layout_result_0 = #maxs_layout} : vector<128x1xf32> to vector<128x64xf32>
    %d = arith.subf %x_tiles2, %maxs {layout_result_0 = #maxs_layout} : vector<128x64xf32>
    %e = math.exp %d {layout_result_0 = #maxs_layout} : vector<128x64xf32>
    %e_tiles = xegpu.convert_layout %e <{input_layout = #maxs_layout, target_layout = #x_tiles_layout}> {layout_result_0 = #x_tiles_layout} : vector<128x64xf32>
    %sum = vector.multi_reduction <add>, %e_tiles, %zero {layout_result_0 = #x_layout2} [1] : vector<128x64xf32> to vector<128xf32>
    %sums_col = vector.shape_cast %sum {layout_result_0 = #maxs_col_layout} : vector<128xf32> to vector<128x1xf32>
    %sums = vector.broadcast %sums_col {layout_result_0 = #maxs_layout} : vector<128x1xf32> to vector<128x64xf32>
    %y = arith.divf %e, %sums {layout_result_0 = #maxs_layout} : vector<128x64xf32>
    %ty = xegpu.create_nd_tdesc %Y : memref<1024x64xf32> -> !xegpu.tensor_desc<128x64xf32, #maxs_layout>
    xegpu.store_nd %y, %ty[%m, %c0] {layout = #maxs_layout} : vector<128x64xf32>, !xegpu.tensor_desc<128x64xf32, #maxs_layout>
    gpu.return
  }
}
