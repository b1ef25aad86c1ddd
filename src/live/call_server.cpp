#include "live/call_server.hpp"

#include <bit>

namespace gpuferry::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "a word's data is its first four bytes");

/// Which bytes of a string travel in one round, and in which of the lane's words.
struct Slice {
  Slice(std::uint64_t size, std::size_t prefix, std::size_t share, std::size_t round) noexcept
      : first_word(round == 0 ? prefix : 0),
        begin(std::min<std::uint64_t>(size, 4 * (round * share + first_word - prefix))),
        end(std::min<std::uint64_t>(size, 4 * ((round + 1) * share - prefix))) {}

  std::size_t first_word;
  std::size_t begin;
  std::size_t end;
};

}  // namespace

CallServer::CallServer(const CallLayout& layout, bool is_batched, std::byte* shared, std::size_t thread,
                       std::size_t threads, CallHandler& handler)
    : layout_(layout), is_batched_(is_batched), handler_(&handler) {
  for (std::size_t index = thread; index < layout.ports; index += threads) ports_.emplace_back(layout, shared, index);
  if (layout.has_strings()) {
    conversations_.resize(ports_.size());
    return;
  }
  const std::size_t most_calls = layout.lanes * (is_batched ? ports_.size() : 1);
  arguments_.resize(most_calls * layout.argument_size / sizeof(Line) + 1);
  results_.resize(most_calls * layout.result_size / sizeof(Line) + 1);
  batch_.reserve(ports_.size());
}

bool CallServer::serve() {
  if (is_batched_) return serve_batch();
  // A lone caller comes back to the same port, and should not wait for a sweep of all the others.
  constexpr std::size_t kPortsBetweenLooks = 8;
  bool has_moved = false;
  for (std::size_t first = 0; first < ports_.size(); first += kPortsBetweenLooks) {
    if (ports_[last_served_].poll()) has_moved |= serve_port(last_served_);
    const std::size_t end = std::min(first + kPortsBetweenLooks, ports_.size());
    for (std::size_t index = first; index < end; ++index) {
      if (ports_[index].poll()) has_moved |= serve_port(index);
    }
  }
  return has_moved;
}

bool CallServer::serve_port(std::size_t index) {
  last_served_ = index;
  return layout_.has_strings() ? serve_strings(ports_[index], conversations_[index]) : serve_values(ports_[index]);
}

bool CallServer::read_arguments(const CallPort& port, std::size_t first) {
  const std::size_t size = layout_.argument_size;
  std::byte unused{};  // A call without arguments still sends a word.
  bool has_arrived = true;
  for (std::size_t lane = 0; lane < port.lanes(); ++lane) {
    has_arrived &=
        size == 0 ? port.read(lane, 0, &unused, 1) : port.read(lane, 0, arguments() + (first + lane) * size, size);
  }
  return has_arrived;
}

void CallServer::write_result(CallPort& port, std::size_t lane, const std::byte* result, gf_status status) const {
  if (!port.is_posted()) port.write(lane, 0, result, std::max<std::size_t>(layout_.result_size, 1), status);
}

bool CallServer::serve_values(CallPort& port) {
  if (!read_arguments(port, 0)) return false;
  port.begin_reply();
  std::memset(results(), 0, port.lanes() * layout_.result_size);
  std::array<gf_status, 32> statuses{};
  for (std::size_t lane = 0; lane < port.lanes(); ++lane) {
    statuses.at(lane) =
        handler_->answer(1, arguments() + lane * layout_.argument_size, results() + lane * layout_.result_size);
  }
  // All at once, since each poll from the device takes a half-written line out of our cache.
  for (std::size_t lane = 0; lane < port.lanes(); ++lane) {
    write_result(port, lane, results() + lane * layout_.result_size, statuses.at(lane));
  }
  port.end_reply();
  return true;
}

bool CallServer::serve_batch() {
  batch_.clear();
  std::size_t count = 0;
  for (CallPort& port : ports_) {
    if (!port.poll() || !read_arguments(port, count)) continue;
    batch_.push_back(&port);
    count += port.lanes();
  }
  if (count == 0) return false;
  std::memset(results(), 0, count * layout_.result_size);
  const gf_status status = handler_->answer(count, arguments(), results());
  const std::byte* result = results();
  for (CallPort* port : batch_) {
    port->begin_reply();
    for (std::size_t lane = 0; lane < port->lanes(); ++lane, result += layout_.result_size) {
      write_result(*port, lane, result, status);
    }
    port->end_reply();
  }
  return true;
}

bool CallServer::serve_strings(CallPort& port, Conversation& conversation) {
  bool has_more = false;
  if (!conversation.is_replying) {
    if (!read_strings(port, conversation, has_more)) return false;
    conversation.rounds = has_more ? conversation.rounds + 1 : 0;
  }
  if (!conversation.is_replying && !has_more) {
    for (Message& message : conversation.messages) {
      std::string reply;
      message.status = handler_->answer(message.bytes, reply);
      message.size = reply.size();
      message.bytes.swap(reply);
    }
    conversation.is_replying = !port.is_posted();
    if (port.is_posted()) conversation.messages.clear();
  }
  port.begin_reply();
  if (conversation.is_replying) write_strings(port, conversation);
  port.end_reply();
  return true;
}

bool CallServer::read_strings(const CallPort& port, Conversation& conversation, bool& has_more) {
  conversation.messages.resize(port.lanes());
  for (std::size_t lane = 0; lane < port.lanes(); ++lane) {
    Message& message = conversation.messages[lane];
    if (conversation.rounds == 0 && (!port.read(lane, 0, &message.size, sizeof message.size) ||
                                     !port.read(lane, 2, &message.room, sizeof message.room))) {
      return false;
    }
    const Slice slice(message.size, GF_CALL_REQUEST_PREFIX, port.share(), conversation.rounds);
    message.bytes.resize(slice.end);
    if (!port.read(lane, slice.first_word, message.bytes.data() + slice.begin, slice.end - slice.begin)) return false;
    has_more = has_more || slice.end < message.size;
  }
  return true;
}

void CallServer::write_strings(CallPort& port, Conversation& conversation) {
  bool has_more = false;
  for (std::size_t lane = 0; lane < std::min(port.lanes(), conversation.messages.size()); ++lane) {
    const Message& message = conversation.messages[lane];
    if (conversation.rounds == 0) port.write(lane, 0, &message.size, sizeof message.size, message.status);
    const std::uint64_t kept = std::min(message.size, message.room);
    const Slice slice(kept, GF_CALL_REPLY_PREFIX, port.share(), conversation.rounds);
    port.write(lane, slice.first_word, message.bytes.data() + slice.begin, slice.end - slice.begin, message.status);
    has_more = has_more || slice.end < kept;
  }
  ++conversation.rounds;
  if (!has_more) conversation = {};
}

}  // namespace gpuferry::detail
