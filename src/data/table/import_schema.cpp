#include <string>

#include "data/table/bits.hpp"
#include "data/table/format.hpp"
#include "data/table/metadata.hpp"
#include "data/table/schema_state.hpp"

namespace gpuferry::detail {
namespace {

std::string_view measure_metadata(Place place, const char* encoded) {
  const std::int64_t count = load<std::int32_t>(encoded);
  if (count < 0) place.reject("its metadata has {} entries", count);
  std::size_t size = 4;
  for (std::int64_t index = 0; index < 2 * count; ++index) {
    const auto length = load<std::int32_t>(encoded + size);
    size += 4 + static_cast<std::size_t>(length);
    if (length < 0 || size >= kMaxSchemaText) place.reject("its metadata has a key or value of {} bytes", length);
  }
  return {encoded, size};
}

/// Checks what a type asks of its children.
void check_children(Place place) {
  const Field& field = place.field();
  if (field.layout == Layout::RunEnd) {
    const Field ends = place.child(0).field();
    const std::string_view format = place.schema->view(ends.format);
    if (ends.layout != Layout::Fixed || (format != "s" && format != "i" && format != "l")) {
      place.reject("run ends must be int16, int32 or int64, not {}", type_name(place.child(0)));
    }
  } else if (field.layout == Layout::List && place.schema->view(field.format) == "+m") {
    const Field entries = place.child(0).field();
    if (entries.layout != Layout::Struct || entries.num_children != 2) {
      place.reject("a map's entries must be a struct of two fields, not {}", type_name(place.child(0)));
    }
  }
}

class SchemaImporter {
 public:
  std::shared_ptr<SchemaState> run(const ArrowSchema& root) {
    if (root.n_children > 0 && static_cast<std::size_t>(root.n_children) < kMaxFields) {
      const auto expected = static_cast<std::size_t>(root.n_children) + 1;
      schema_->fields.reserve(expected);
      schema_->text.reserve(expected * 20);
      sources_.reserve(expected);
    }
    enqueue(root, 0);
    for (std::uint32_t index = 0; index < sources_.size(); ++index) read(index);
    for (std::uint32_t index = 0; index < sources_.size(); ++index) check_children({schema_.get(), index});
    return std::move(schema_);
  }

 private:
  void enqueue(const ArrowSchema& source, std::uint32_t parent) {
    sources_.push_back(&source);
    Field& field = schema_->fields.emplace_back();
    field.parent = parent;
    field.name = schema_->store(source.name != nullptr ? source.name : "");
  }

  void read(std::uint32_t index) {
    const Place place{schema_.get(), index};
    const ArrowSchema& source = *sources_[index];
    if (source.format == nullptr) place.reject("its format is null");
    const std::string_view text = source.format;
    const auto format = parse_format(text);
    if (!format) place.reject("{} is not an Arrow format", in_quotes(text));

    Field& field = schema_->fields[index];
    field.format = schema_->store(text);
    field.flags = source.flags;
    field.layout = format->layout;
    field.width = format->width;
    if (source.metadata != nullptr) field.metadata = schema_->store(measure_metadata(place, source.metadata));
    if (index == 0) schema_->is_table = text == "+s" && !extension_name(schema_->view(field.metadata));

    const std::int64_t expected = text.front() == '+' ? expected_children(place, source) : 0;
    if (source.n_children != expected) {
      place.reject("the format {} needs {} children, not {}", in_quotes(text), expected, source.n_children);
    }
    field.first_child = static_cast<std::uint32_t>(sources_.size());
    if (source.dictionary != nullptr) {
      if (!format->is_integer) place.reject("a dictionary's indices must be integers, not {}", format->name);
      field.layout = Layout::Dictionary;
      descend(place, &source.dictionary, 1);
    } else if (expected != 0) {
      descend(place, source.children, static_cast<std::size_t>(expected));
    }
  }

  std::int64_t expected_children(Place place, const ArrowSchema& source) {
    Field& field = schema_->fields[place.index];
    if (source.n_children < 0) place.reject("it has {} children", source.n_children);
    if (field.layout == Layout::Struct) return source.n_children;
    if (!is_union(field.layout)) return field.layout == Layout::RunEnd ? 2 : 1;
    const auto ids = parse_type_ids(source.format);
    if (!ids) place.reject("the type ids in {} must be distinct, and from 0 to 127", in_quotes(source.format));
    std::string map(256, static_cast<char>(kNoChild));
    for (std::size_t child = 0; child < ids->size(); ++child) map[(*ids)[child]] = static_cast<char>(child);
    field.type_map = schema_->store(map);
    return std::ssize(*ids);
  }

  void descend(Place place, const ArrowSchema* const* children, std::size_t count) {
    std::uint32_t depth = 1;
    for (std::uint32_t above = place.index; above != 0; ++depth) {
      above = schema_->fields[above].parent;
      if (sources_[above] == sources_[place.index]) place.reject("its schema contains itself");
    }
    if (depth > kMaxDepth) place.reject("it is nested more than {} deep", kMaxDepth);
    if (count > kMaxFields - sources_.size()) place.reject("the schema has more than {} fields", kMaxFields);
    if (children == nullptr) place.reject("its schema's list of children is null");
    schema_->fields[place.index].num_children = static_cast<std::uint32_t>(count);
    for (std::size_t child = 0; child < count; ++child) {
      if (children[child] == nullptr) place.reject("the schema of child {} is null", child);
      if (children[child]->release == nullptr) place.reject("the schema of child {} is already released", child);
      enqueue(*children[child], place.index);
    }
  }

  std::shared_ptr<SchemaState> schema_ = std::make_shared<SchemaState>();
  std::vector<const ArrowSchema*> sources_;
};

}  // namespace

std::shared_ptr<SchemaState> import_schema(const ArrowSchema& root) {
  if (root.release == nullptr) fail(ErrorCode::InvalidData, "the schema is already released");
  return SchemaImporter().run(root);
}

}  // namespace gpuferry::detail
