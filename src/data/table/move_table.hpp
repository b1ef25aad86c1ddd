#pragma once

#include "gpuferry/table.hpp"
#include "transfer/shipment.hpp"

namespace gpuferry::detail {

/// Lays `source` out at the shipment's destination and adds its pieces. The result is valid once the shipment has run.
Table move_table(const Table& source, Shipment& shipment);
Column move_column(const Column& source, Shipment& shipment);

}  // namespace gpuferry::detail
