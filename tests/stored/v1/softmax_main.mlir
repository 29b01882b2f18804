// Softmax over rows of 64.
#x_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [16, 16], lane_layout = [1, 16], lane_data = [1, 1]>
#y_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [8, 16], lane_layout = [1, 16], lane_data = [1, 1]>
#x_tiles_layout = #xegpu.layout<sg_layout = [8, 1], sg_data = [16, 64], inst_data = [1, 16], lane_layout = [1, 16], lane_data = [1, 1]>
gpu.module @softmax [#xevm.target<chip = "bmg">] {
  gpu.func @softmax(%X: memref<1024x64xf32>, %Y: memref<1024x64xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c128 = arith.constant 128 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c128 : index
    %tx = xegpu.create_nd_tdesc %X : memref<1024x64xf32> -> !xegpu.tensor_desc<128x64xf32>
    %x = xegpu.load_nd %tx[%m, %c0] <{layout = #x_layout}> : !xegpu.tensor_desc<128x64xf32> -> vector<128x64xf32>
    %x_tiles = xegpu.convert_layout %x <{input_layout = #x_layout, target_layout = #x_tiles_layout}> : vector<128x64xf32>
    %zero = arith.constant dense<0.0> : vector<128xf32>
    %ninf = arith.constant dense<0xFF800000> : vector<128xf32>
    %max = vector.multi_reduction <maximumf>, %x_tiles, %ninf [1] : vector<128x64xf32> to vector<128xf32>
    %maxs_col = vector.shape_cast %max : vector<128xf32> to vector<128x1xf32>
    %maxs = vector.broadcast %maxs_col : vector<128x1xf32> to vector<128x64xf32>
    %d = arith.subf %x_tiles, %maxs : vector<128x64xf32>
    %e = math.exp %d : vector<128x64xf32>
    %sum = vector.multi_reduction <add>, %e, %zero [1] : vector<128x64xf32> to vector<128xf32>
    %sums_col = vector.shape_cast %sum : vector<128xf32> to vector<128x1xf32>
    %sums = vector.broadcast %sums_col : vector<128x1xf32> to vector<128x64xf32>
    %y = arith.divf %e, %sums : vector<128x64xf32>
    %y_tiles = xegpu.convert_layout %y <{input_layout = #x_tiles_layout, target_layout = #y_layout}> : vector<128x64xf32>
    %ty = xegpu.create_nd_tdesc %Y : memref<1024x64xf32> -> !xegpu.tensor_desc<128x64xf32>
    xegpu.store_nd %y_tiles, %ty[%m, %c0] <{layout = #y_layout}> : vector<128x64xf32>, !xegpu.tensor_desc<128x64xf32>
    gpu.return
  }
}
