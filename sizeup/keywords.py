"""The keywords of `Store`'s methods, for type checkers and editors.

scripts/write-keywords writes this file from the requests, such as `CompareRequest`. Do not edit it.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class CompareKeywords(TypedDict, total=False):
    gpu: str | int | Sequence[str | int] | None
    """The cards for the models. One value for all, or a list with one for each."""
    workload: str | PathLike[str] | None
    """For the models: its name or file, or 'task' for the task's own requests."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    task: str | PathLike[str] | None
    """Weigh accuracy on it: a file, or a built-in, stored or imported task."""
    own_cards: str | None
    """The cards that you have, such as '2x RTX 3090'. For one model, compares replicas with one
    server on all."""
    min_accuracy: str | float | None
    """The lowest accuracy on the task that will do, such as 90 or 90%."""
    tolerated_loss: str | float | None
    """Points of accuracy that may be lost, against the most accurate one."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none. Default: the runs' or the
    workload's."""
    peak_rps: float | None
    """Requests a second at the busiest time."""
    requests_per_day: float | None
    """The traffic, as requests a day."""
    users: int | None
    """The traffic of sessions, as the people or agents with one open at the busiest time."""
    profile: str | PathLike[str] | None
    """The traffic, as a file of it over time, or a request log."""
    profile_unit: str | None
    """The unit of a profile that states none: req/s, req/min, req/h, or count for the requests in
    each row."""
    profile_series: str | Sequence[str] | None
    """The series of a profile that is your traffic. Give several to add them up, or 'all'."""
    peak_factor: float | None
    """Peak ÷ average. Default: 2."""
    price: float | Sequence[float] | None
    """Of one server, a month. One value for all, or a list with one for each."""
    purchase: float | Sequence[float] | None
    """To buy one server, in place of renting it. One value for all, or a list with one for each."""
    price_b: float | None
    """The second's price, if it differs."""
    currency: str | None
    """Of prices and results: GBP, USD or EUR. Default: GBP."""
    utilisation: float | None
    """The share of capacity used at the peak. Default: 0.8."""
    spares: int | None
    """Idle servers on top. Default: 0."""
    priority: Literal["cost", "latency", "throughput", "quality", "safety"] | None
    """What decides among those that pass. Default: cost."""
    quality: float | Sequence[float] | None
    """Your score, once for each."""
    traffic_by: Literal["peak", "day", "profile", "users"] | None
    """The form in which the traffic is given. It follows from the option."""
    burst_factor: float | None
    """A profile's busiest minute ÷ its busiest row, if not as in real traces."""
    growth_pct: float | None
    """The traffic's growth a month, in %. Default: 0."""
    months: int | None
    """How many months to look ahead. Default: 12."""
    usd_per_gbp: float | None
    """Dollars per pound. Default: 1.3074."""
    eur_per_gbp: float | None
    """Euros per pound. Default: 1.1951."""
    pay: Literal["monthly", "hourly", "own"] | None
    """Whether servers are rented or bought. Default: monthly."""
    autoscale: bool | None
    """Rent by the hour, and stop servers when traffic is low."""
    write_off_months: int | None
    """The months over which a purchase is spread. Default: 36."""
    electricity_price: float | None
    """The price of a kWh. Default: 0.25."""
    electricity_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of a kWh's price. Default: GBP."""
    card_watts: float | None
    """One card's power, where a run measured none."""
    idle_power_pct: float | None
    """An idle card's power, in % of a busy one's. Default: 10."""
    host_price: float | None
    """To buy the machine that holds a server's cards, if their price leaves it out."""
    staff_cost: float | None
    """The staff time to run the servers, as money a month."""
    host_watts: float | None
    """A server's power apart from its cards. Default: 100."""
    overhead_pct: float | None
    """What is added to an owned server's cost, in %. Default: 20."""
    api_spend: float | None
    """What this traffic costs on a hosted API today, a month."""
    api_input_price: float | None
    """The hosted API's price for a million tokens in."""
    api_output_price: float | None
    """The hosted API's price for a million tokens out."""
    api_cached_input_price: float | None
    """The hosted API's price for a million cached tokens in."""
    api_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of the hosted API's prices. Default: USD."""
    input_tokens: int | None
    """A prompt's length, for an API or a run that states none."""
    output_tokens: int | None
    """An answer's length, for an API or a run that states none."""
    batch_requests: float | None
    """The number of requests in a batch."""
    deadline_hours: float | None
    """The hours that the batch may take. Default: 8."""
    batch_servers: int | None
    """The servers for the batch, if not as many as its deadline needs."""
    permissive_only: bool | None
    """Rule out any model whose licence is not permissive."""
    min_quality: float | None
    """Rule out any model whose quality score is lower."""
    precision: str | Sequence[str] | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit. One value for all, or a list with one for each."""
    max_model_len: int | Sequence[int] | None
    """The longest prompt and answer together, in tokens. One value for all, or a list with one for
    each."""
    gpu_memory_utilization: float | Sequence[float] | None
    """The part of the card's memory that vLLM may take. One value for all, or a list with one for
    each."""
    max_num_seqs: int | Sequence[int] | None
    """The most requests that are worked on at once. One value for all, or a list with one for
    each."""
    tensor_parallel_size: int | Sequence[int] | None
    """How many GPUs one server spans. One value for all, or a list with one for each."""
    language_model_only: bool | Sequence[bool] | None
    """Leave out a model's image and audio encoders, which frees their memory. One value for all, or
    a list with one for each."""
    thinking: str | bool | Sequence[str | bool] | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off. One value
    for all, or a list with one for each."""
    thinking_tokens: int | Sequence[int] | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets. One
    value for all, or a list with one for each."""
    max_num_batched_tokens: int | Sequence[int] | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way. One
    value for all, or a list with one for each."""
    kv_cache_dtype: str | Sequence[str] | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head. One value for all, or a list with one for each."""
    prefix_caching: str | bool | Sequence[str | bool] | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off. One value for all, or a list with one for each."""
    spec_method: str | Sequence[str] | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp. One value for all, or a list with one for each."""
    spec_tokens: int | Sequence[int] | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp. One value
    for all, or a list with one for each."""
    reasoning_parser: str | Sequence[str] | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the model's.
    One value for all, or a list with one for each."""
    title: str | None
    """A title for the link and the exports."""
    with_answers: bool | None
    """Put items, answers and classes in the link and the exports."""
    min_accuracy_pct: str | float | None
    """Another name for `min_accuracy`."""
    tolerated_loss_pts: str | float | None
    """Another name for `tolerated_loss`."""


class PlanKeywords(TypedDict, total=False):
    workload: str | PathLike[str] | None
    """What your requests are like: a workload's name, such as rag or chatbot, or a file. Default:
    api, or the task's own requests."""
    api: str | None
    """The hosted model to compare with, such as openai/gpt-4o-mini."""
    model: str | Sequence[str] | None
    """Search only this model; may be repeated. Default: the whole catalogue."""
    gpu: str | int | Sequence[str | int] | None
    """Search only this card; may be repeated. Default: every card with a price."""
    price: float | Sequence[float] | None
    """Your monthly rent of each --gpu, in their order."""
    purchase: float | Sequence[float] | None
    """Your price to buy each --gpu, or else one more of your own cards. Without --pay or --price,
    it is weighed against renting any card."""
    task: str | PathLike[str] | None
    """Keep only the models that score well enough on it: a file, or a stored task."""
    own_cards: str | None
    """The cards that you have, such as '2x RTX 3090'. They need no cash."""
    min_accuracy: str | float | None
    """The lowest accuracy on the task that will do, such as 90 or 90%."""
    tolerated_loss: str | float | None
    """Points of accuracy that may be lost, against the API or else the most accurate model.
    Default: 5, without --min-accuracy."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none. Default: the runs' or the
    workload's."""
    peak_rps: float | None
    """Requests a second at the busiest time."""
    requests_per_day: float | None
    """The traffic, as requests a day."""
    users: int | None
    """The traffic of sessions, as the people or agents with one open at the busiest time."""
    profile: str | PathLike[str] | None
    """The traffic, as a file of it over time, or a request log."""
    profile_unit: str | None
    """The unit of a profile that states none: req/s, req/min, req/h, or count for the requests in
    each row."""
    profile_series: str | Sequence[str] | None
    """The series of a profile that is your traffic. Give several to add them up, or 'all'."""
    peak_factor: float | None
    """Peak ÷ average. Default: 2."""
    currency: str | None
    """Of prices and results: GBP, USD or EUR. Default: GBP."""
    utilisation: float | None
    """The share of capacity used at the peak. Default: 0.8."""
    spares: int | None
    """Servers that are kept idle, in case one fails. Default: 1."""
    traffic_by: Literal["peak", "day", "profile", "users"] | None
    """The form in which the traffic is given. It follows from the option."""
    burst_factor: float | None
    """A profile's busiest minute ÷ its busiest row, if not as in real traces."""
    growth_pct: float | None
    """The traffic's growth a month, in %. Default: 0."""
    usd_per_gbp: float | None
    """Dollars per pound. Default: 1.3074."""
    eur_per_gbp: float | None
    """Euros per pound. Default: 1.1951."""
    pay: Literal["monthly", "hourly", "own"] | None
    """Search only this way to pay. Default: whichever costs least."""
    autoscale: bool | None
    """Rent by the hour, and stop servers when traffic is low."""
    write_off_months: int | None
    """The months over which a purchase is spread. Default: 36."""
    electricity_price: float | None
    """The price of a kWh. Default: 0.25."""
    electricity_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of a kWh's price. Default: GBP."""
    card_watts: float | None
    """One card's power, where a run measured none."""
    idle_power_pct: float | None
    """An idle card's power, in % of a busy one's. Default: 10."""
    host_price: float | None
    """To buy the machine that holds a server's cards, if their price leaves it out."""
    staff_cost: float | None
    """The staff time to run the servers, as money a month."""
    host_watts: float | None
    """A server's power apart from its cards. Default: 100."""
    overhead_pct: float | None
    """What is added to an owned server's cost, in %. Default: 20."""
    api_spend: float | None
    """What this traffic costs on a hosted API today, a month."""
    api_input_price: float | None
    """The hosted API's price for a million tokens in."""
    api_output_price: float | None
    """The hosted API's price for a million tokens out."""
    api_cached_input_price: float | None
    """The hosted API's price for a million cached tokens in."""
    api_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of the hosted API's prices. Default: USD."""
    permissive_only: bool | None
    """Rule out any model whose licence is not permissive."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    precision: str | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit."""
    thinking: str | bool | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off."""
    thinking_tokens: int | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets."""
    kv_cache_dtype: str | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head."""
    title: str | None
    """A title for the link and the exports."""
    min_accuracy_pct: str | float | None
    """Another name for `min_accuracy`."""
    tolerated_loss_pts: str | float | None
    """Another name for `tolerated_loss`."""


class ObserveKeywords(TypedDict, total=False):
    seconds: float | None
    """How long to watch the servers. Default: 120."""
    prometheus: str | None
    """Read the servers' history from Prometheus, in place of watching."""
    since: str | None
    """How much history to read, such as 14d or 12h. Default: 30d."""
    label: str | Sequence[str] | None
    """Read only the series that have this label; may be repeated."""
    model: str | None
    """The served model to size, if there are several."""
    checkpoint: str | None
    """What the model is, if its served name does not say: a Hugging Face id or a catalogue name."""
    gpu: str | int | None
    """The cards of one replica, such as L4 or '2x H100'. Costs need it."""
    replicas: int | None
    """The replicas to give the headroom of. Default: as observed."""
    auth_env: str | None
    """The environment variable that holds a bearer token, or USER:PASSWORD."""
    header: str | Mapping[str, str] | Sequence[str] | None
    """Send this header, with the value of that environment variable."""
    ca_file: str | PathLike[str] | None
    """Also trust the certificate authorities in this PEM file."""
    sla: str | None
    """Your limits, like ttft:p95<=1000ms,tpot:p95<=50ms,e2e:p99<=5s. Default: that of the most
    similar workload."""
    peak_rps: float | None
    """Size for this peak, in place of the one that is observed."""
    requests_per_day: float | None
    """Size for this traffic, in place of what is observed."""
    peak_factor: float | None
    """Peak ÷ average. Default: 2."""
    price: float | None
    """What one replica costs a month. Default: the card's list price."""
    purchase: float | None
    """What one replica costs to buy, in place of renting it."""
    currency: str | None
    """Of prices and results: GBP, USD or EUR. Default: GBP."""
    utilisation: float | None
    """The share of capacity used at the peak. Default: 0.8."""
    spares: int | None
    """Idle servers on top. Default: 0."""
    burst_factor: float | None
    """A profile's busiest minute ÷ its busiest row, if not as in real traces."""
    growth_pct: float | None
    """The traffic's growth a month, in %. Default: as observed."""
    usd_per_gbp: float | None
    """Dollars per pound. Default: 1.3074."""
    eur_per_gbp: float | None
    """Euros per pound. Default: 1.1951."""
    pay: Literal["monthly", "hourly", "own"] | None
    """Whether servers are rented or bought. Default: monthly."""
    autoscale: bool | None
    """Rent by the hour, and stop servers when traffic is low."""
    write_off_months: int | None
    """The months over which a purchase is spread. Default: 36."""
    electricity_price: float | None
    """The price of a kWh. Default: 0.25."""
    electricity_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of a kWh's price. Default: GBP."""
    idle_power_pct: float | None
    """An idle card's power, in % of a busy one's. Default: 10."""
    host_price: float | None
    """To buy the machine that holds a server's cards, if their price leaves it out."""
    staff_cost: float | None
    """The staff time to run the servers, as money a month."""
    host_watts: float | None
    """A server's power apart from its cards. Default: 100."""
    overhead_pct: float | None
    """What is added to an owned server's cost, in %. Default: 20."""
    precision: str | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit."""
    max_num_seqs: int | None
    """The most requests that are worked on at once."""
    max_num_batched_tokens: int | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way."""
    title: str | None
    """A title for the link and the exports."""


class RankKeywords(TypedDict, total=False):
    workload: str | PathLike[str] | None
    """The workload whose runs are ranked: its name or file. Default: api."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none. Default: the runs' or the
    workload's."""
    peak_rps: float | None
    """Requests a second at the busiest time."""
    requests_per_day: float | None
    """The traffic, as requests a day."""
    users: int | None
    """The traffic of sessions, as the people or agents with one open at the busiest time."""
    profile: str | PathLike[str] | None
    """The traffic, as a file of it over time, or a request log."""
    profile_unit: str | None
    """The unit of a profile that states none: req/s, req/min, req/h, or count for the requests in
    each row."""
    profile_series: str | Sequence[str] | None
    """The series of a profile that is your traffic. Give several to add them up, or 'all'."""
    peak_factor: float | None
    """Peak ÷ average. Default: 2."""
    currency: str | None
    """Of prices and results: GBP, USD or EUR. Default: GBP."""
    utilisation: float | None
    """The share of capacity used at the peak. Default: 0.8."""
    spares: int | None
    """Idle servers on top. Default: 0."""
    traffic_by: Literal["peak", "day", "profile", "users"] | None
    """The form in which the traffic is given. It follows from the option."""
    burst_factor: float | None
    """A profile's busiest minute ÷ its busiest row, if not as in real traces."""
    growth_pct: float | None
    """The traffic's growth a month, in %. Default: 0."""
    usd_per_gbp: float | None
    """Dollars per pound. Default: 1.3074."""
    eur_per_gbp: float | None
    """Euros per pound. Default: 1.1951."""
    pay: Literal["monthly", "hourly", "own"] | None
    """Whether servers are rented or bought. Default: monthly."""
    autoscale: bool | None
    """Rent by the hour, and stop servers when traffic is low."""
    write_off_months: int | None
    """The months over which a purchase is spread. Default: 36."""
    electricity_price: float | None
    """The price of a kWh. Default: 0.25."""
    electricity_currency: Literal["GBP", "USD", "EUR"] | None
    """The currency of a kWh's price. Default: GBP."""
    idle_power_pct: float | None
    """An idle card's power, in % of a busy one's. Default: 10."""
    host_price: float | None
    """To buy the machine that holds a server's cards, if their price leaves it out."""
    staff_cost: float | None
    """The staff time to run the servers, as money a month."""
    host_watts: float | None
    """A server's power apart from its cards. Default: 100."""
    overhead_pct: float | None
    """What is added to an owned server's cost, in %. Default: 20."""
    permissive_only: bool | None
    """Rule out any model whose licence is not permissive."""


class MeasureKeywords(TypedDict, total=False):
    endpoint: str | Sequence[str] | None
    """Use a running server. One value for all, or a list with one for each."""
    api_key_env: str | Sequence[str] | None
    """The variable that holds an endpoint's API key. One value for all, or a list with one for
    each."""
    gpu: str | int | Sequence[str | int] | None
    """The cards to find in a cluster, or an endpoint's. One value for all, or a list with one for
    each."""
    precision: str | Sequence[str] | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit. One value for all, or a list with one for each."""
    max_model_len: int | Sequence[int] | None
    """The longest prompt and answer together, in tokens. One value for all, or a list with one for
    each."""
    gpu_memory_utilization: float | Sequence[float] | None
    """The part of the card's memory that vLLM may take. One value for all, or a list with one for
    each."""
    max_num_seqs: int | Sequence[int] | None
    """The most requests that are worked on at once. One value for all, or a list with one for
    each."""
    tensor_parallel_size: int | Sequence[int] | None
    """How many GPUs one server spans. One value for all, or a list with one for each."""
    language_model_only: bool | Sequence[bool] | None
    """Leave out a model's image and audio encoders, which frees their memory. One value for all, or
    a list with one for each."""
    thinking: str | bool | Sequence[str | bool] | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off. One value
    for all, or a list with one for each."""
    thinking_tokens: int | Sequence[int] | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets. One
    value for all, or a list with one for each."""
    max_num_batched_tokens: int | Sequence[int] | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way. One
    value for all, or a list with one for each."""
    kv_cache_dtype: str | Sequence[str] | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head. One value for all, or a list with one for each."""
    prefix_caching: str | bool | Sequence[str | bool] | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off. One value for all, or a list with one for each."""
    spec_method: str | Sequence[str] | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp. One value for all, or a list with one for each."""
    spec_tokens: int | Sequence[int] | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp. One value
    for all, or a list with one for each."""
    reasoning_parser: str | Sequence[str] | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the model's.
    One value for all, or a list with one for each."""
    trust_remote_code: bool | None
    """Run code from the model's repository."""
    engine_arg: str | Sequence[str] | None
    """Another of vLLM's flags, for every model; may be repeated."""
    workload: str | PathLike[str] | None
    """A workload's name, or a file of prompts, a trace or sessions. Default: api, or task."""
    input_tokens: int | None
    """Prompt length; for a trace, a cap."""
    output_tokens: int | None
    """Answer length; for a trace or requests as written, a cap."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    length_spread: float | None
    """Vary lengths by this fraction."""
    shared_prefix: int | None
    """Tokens that all prompts start with."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    natural_stop: bool | None
    """Let answers end early."""
    as_written: bool | None
    """Send a file's requests with their own roles, tools and sampling, or rewrite them as plain
    text with answers of a set length. Default: as written."""
    extra_body: str | dict[str, Any] | None
    """Add these fields to every request."""
    arrival: Literal["poisson", "constant", "bursty", "trace", "closed"] | None
    """How requests arrive."""
    burstiness: float | None
    """How bunched arrivals are; Poisson is 1."""
    rate: float | None
    """One open-loop step at this many req/s."""
    concurrency: int | None
    """One closed-loop step of so many clients."""
    users: int | None
    """For sessions, one step of so many users."""
    requests: int | None
    """The number of requests in that step."""
    ramp: float | None
    """Seconds over which those clients join."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none."""
    budget: float | None
    """Seconds of search a model. Default: 600, or more for sessions."""
    quick: bool | None
    """Search for a fifth of the usual time."""
    extend: str | None
    """Measure this run longer, as a new run."""
    seed: int | None
    """Repeat a run's text and arrivals."""
    timeout: float | None
    """Fail a request after so many seconds with no token. Default: 120."""
    task: str | PathLike[str] | None
    """Score the answers on it: a .csv, .xlsx or .jsonl file of inputs and right answers, or a
    built-in task's name."""
    input_column: str | None
    """The task's column of inputs."""
    expected_column: str | None
    """The task's column of right answers."""
    scorer: str | None
    """label, exact, number, contains, json, judge or refusal. Default: guessed."""
    instruction: str | None
    """Goes before each input; '' for none."""
    structured_output: bool | None
    """Have the server hold each answer to one of the labels or to the JSON schema, or ask for free
    text. Default: structured if Sizeup writes the instruction."""
    max_tokens: int | None
    """The longest answer. Default: by the task, more to think."""
    limit: int | None
    """Ask a random sample of so many items."""
    schema: str | PathLike[str] | dict[str, Any] | None
    """A JSON Schema that answers must meet."""
    rubric: str | None
    """What the judge is to look for."""
    judge: str | None
    """The model that marks free text."""
    judge_endpoint: str | None
    """Where the judge is served."""
    judge_api_key_env: str | None
    """The variable with the judge's API key."""
    header: str | Mapping[str, str] | Sequence[str] | None
    """Send this header, with the value of that environment variable; may be repeated. Where there
    are several servers, add @URL to say which one gets it."""
    ca_file: str | PathLike[str] | None
    """Also trust the certificate authorities in this PEM file."""
    rewrite: bool | None
    """The opposite of `as_written`."""
    free_text: bool | None
    """The opposite of `structured_output`."""


class EvaluateKeywords(TypedDict, total=False):
    endpoint: str | Sequence[str] | None
    """Use a running server. One value for all, or a list with one for each."""
    api_key_env: str | Sequence[str] | None
    """The variable that holds an endpoint's API key. One value for all, or a list with one for
    each."""
    gpu: str | int | Sequence[str | int] | None
    """The cards to find in a cluster, or an endpoint's. One value for all, or a list with one for
    each."""
    precision: str | Sequence[str] | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit. One value for all, or a list with one for each."""
    max_model_len: int | Sequence[int] | None
    """The longest prompt and answer together, in tokens. One value for all, or a list with one for
    each."""
    gpu_memory_utilization: float | Sequence[float] | None
    """The part of the card's memory that vLLM may take. One value for all, or a list with one for
    each."""
    max_num_seqs: int | Sequence[int] | None
    """The most requests that are worked on at once. One value for all, or a list with one for
    each."""
    tensor_parallel_size: int | Sequence[int] | None
    """How many GPUs one server spans. One value for all, or a list with one for each."""
    language_model_only: bool | Sequence[bool] | None
    """Leave out a model's image and audio encoders, which frees their memory. One value for all, or
    a list with one for each."""
    thinking: str | bool | Sequence[str | bool] | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off. One value
    for all, or a list with one for each."""
    thinking_tokens: int | Sequence[int] | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets. One
    value for all, or a list with one for each."""
    max_num_batched_tokens: int | Sequence[int] | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way. One
    value for all, or a list with one for each."""
    kv_cache_dtype: str | Sequence[str] | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head. One value for all, or a list with one for each."""
    prefix_caching: str | bool | Sequence[str | bool] | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off. One value for all, or a list with one for each."""
    spec_method: str | Sequence[str] | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp. One value for all, or a list with one for each."""
    spec_tokens: int | Sequence[int] | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp. One value
    for all, or a list with one for each."""
    reasoning_parser: str | Sequence[str] | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the model's.
    One value for all, or a list with one for each."""
    trust_remote_code: bool | None
    """Run code from the model's repository."""
    engine_arg: str | Sequence[str] | None
    """Another of vLLM's flags, for every model; may be repeated."""
    input_column: str | None
    """The task's column of inputs."""
    expected_column: str | None
    """The task's column of right answers."""
    scorer: str | None
    """label, exact, number, contains, json, judge or refusal. Default: guessed."""
    instruction: str | None
    """Goes before each input; '' for none."""
    structured_output: bool | None
    """Have the server hold each answer to one of the labels or to the JSON schema, or ask for free
    text. Default: structured if Sizeup writes the instruction."""
    max_tokens: int | None
    """The longest answer. Default: by the task, more to think."""
    extra_body: str | dict[str, Any] | None
    """Add these fields to every request."""
    limit: int | None
    """Ask a random sample of so many items."""
    seed: int | None
    """Picks that sample. Default: 0."""
    schema: str | PathLike[str] | dict[str, Any] | None
    """A JSON Schema that answers must meet."""
    rubric: str | None
    """What the judge is to look for."""
    judge: str | None
    """The model that marks free text."""
    judge_endpoint: str | None
    """Where the judge is served."""
    judge_api_key_env: str | None
    """The variable with the judge's API key."""
    concurrency: int | None
    """Items at once. Default: 128, or 16 at an endpoint."""
    timeout: float | None
    """Try again after so many seconds with no answer. Default: 600."""
    again: bool | None
    """Ask afresh, though answers are kept."""
    header: str | Mapping[str, str] | Sequence[str] | None
    """Send this header, with the value of that environment variable; may be repeated. Where there
    are several servers, add @URL to say which one gets it."""
    ca_file: str | PathLike[str] | None
    """Also trust the certificate authorities in this PEM file."""
    free_text: bool | None
    """The opposite of `structured_output`."""


class TuneKeywords(TypedDict, total=False):
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none."""
    gpu: str | int | Sequence[str | int] | None
    """The cards to find in a cluster, or an endpoint's. One value for all, or a list with one for
    each."""
    budget: float | None
    """Seconds for each model, with its starts. Default: 3600."""
    keep: str | Sequence[str] | None
    """Leave this setting alone, such as max-num-seqs."""
    allow_answer_changes: bool | None
    """Also try an 8-bit KV cache. With a task, its answers are checked."""
    tolerated_loss: str | float | None
    """Points of accuracy that may be lost."""
    peak_rps: float | None
    """Requests a second at the busiest time."""
    price: float | None
    """Of one server, a month."""
    currency: str | None
    """Of prices and results: GBP, USD or EUR. Default: GBP."""
    workload: str | PathLike[str] | None
    """A workload's name, or a file of prompts, a trace or sessions. Default: api, or task."""
    input_tokens: int | None
    """Prompt length; for a trace, a cap."""
    output_tokens: int | None
    """Answer length; for a trace or requests as written, a cap."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    length_spread: float | None
    """Vary lengths by this fraction."""
    shared_prefix: int | None
    """Tokens that all prompts start with."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    natural_stop: bool | None
    """Let answers end early."""
    as_written: bool | None
    """Send a file's requests with their own roles, tools and sampling, or rewrite them as plain
    text with answers of a set length. Default: as written."""
    extra_body: str | dict[str, Any] | None
    """Add these fields to every request."""
    arrival: Literal["poisson", "constant", "bursty", "trace", "closed"] | None
    """How requests arrive."""
    burstiness: float | None
    """How bunched arrivals are; Poisson is 1."""
    precision: str | Sequence[str] | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit. One value for all, or a list with one for each."""
    max_model_len: int | Sequence[int] | None
    """The longest prompt and answer together, in tokens. One value for all, or a list with one for
    each."""
    gpu_memory_utilization: float | Sequence[float] | None
    """The part of the card's memory that vLLM may take. One value for all, or a list with one for
    each."""
    max_num_seqs: int | Sequence[int] | None
    """The most requests that are worked on at once. One value for all, or a list with one for
    each."""
    tensor_parallel_size: int | Sequence[int] | None
    """How many GPUs one server spans. One value for all, or a list with one for each."""
    language_model_only: bool | Sequence[bool] | None
    """Leave out a model's image and audio encoders, which frees their memory. One value for all, or
    a list with one for each."""
    thinking: str | bool | Sequence[str | bool] | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off. One value
    for all, or a list with one for each."""
    thinking_tokens: int | Sequence[int] | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets. One
    value for all, or a list with one for each."""
    max_num_batched_tokens: int | Sequence[int] | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way. One
    value for all, or a list with one for each."""
    kv_cache_dtype: str | Sequence[str] | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head. One value for all, or a list with one for each."""
    prefix_caching: str | bool | Sequence[str | bool] | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off. One value for all, or a list with one for each."""
    spec_method: str | Sequence[str] | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp. One value for all, or a list with one for each."""
    spec_tokens: int | Sequence[int] | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp. One value
    for all, or a list with one for each."""
    reasoning_parser: str | Sequence[str] | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the model's.
    One value for all, or a list with one for each."""
    trust_remote_code: bool | None
    """Run code from the model's repository."""
    engine_arg: str | Sequence[str] | None
    """Another of vLLM's flags, for every model; may be repeated."""
    seed: int | None
    """Repeat the trials' text and arrivals."""
    timeout: float | None
    """Fail a request after so many seconds with no token. Default: 120."""
    task: str | PathLike[str] | None
    """Score the answers on it: a .csv, .xlsx or .jsonl file of inputs and right answers, or a
    built-in task's name."""
    input_column: str | None
    """The task's column of inputs."""
    expected_column: str | None
    """The task's column of right answers."""
    scorer: str | None
    """label, exact, number, contains, json, judge or refusal. Default: guessed."""
    instruction: str | None
    """Goes before each input; '' for none."""
    structured_output: bool | None
    """Have the server hold each answer to one of the labels or to the JSON schema, or ask for free
    text. Default: structured if Sizeup writes the instruction."""
    max_tokens: int | None
    """The longest answer. Default: by the task, more to think."""
    limit: int | None
    """Ask a random sample of so many items."""
    schema: str | PathLike[str] | dict[str, Any] | None
    """A JSON Schema that answers must meet."""
    rubric: str | None
    """What the judge is to look for."""
    judge: str | None
    """The model that marks free text."""
    judge_endpoint: str | None
    """Where the judge is served."""
    judge_api_key_env: str | None
    """The variable with the judge's API key."""
    header: str | Mapping[str, str] | Sequence[str] | None
    """Send this header, with the value of that environment variable; may be repeated. Where there
    are several servers, add @URL to say which one gets it."""
    ca_file: str | PathLike[str] | None
    """Also trust the certificate authorities in this PEM file."""
    rewrite: bool | None
    """The opposite of `as_written`."""
    free_text: bool | None
    """The opposite of `structured_output`."""


class PredictKeywords(TypedDict, total=False):
    workload: str | PathLike[str] | None
    """A workload's name, or a file of prompts, a trace or sessions. Default: api, or task."""
    input_tokens: int | None
    """Prompt length; for a trace, a cap."""
    output_tokens: int | None
    """Answer length; for a trace or requests as written, a cap."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    length_spread: float | None
    """Vary lengths by this fraction."""
    shared_prefix: int | None
    """Tokens that all prompts start with."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    natural_stop: bool | None
    """Let answers end early."""
    as_written: bool | None
    """Send a file's requests with their own roles, tools and sampling, or rewrite them as plain
    text with answers of a set length. Default: as written."""
    extra_body: str | dict[str, Any] | None
    """Add these fields to every request."""
    arrival: Literal["poisson", "constant", "bursty", "trace", "closed"] | None
    """How requests arrive."""
    burstiness: float | None
    """How bunched arrivals are; Poisson is 1."""
    trace: str | PathLike[str] | None
    """Replay this trace's arrivals and lengths."""
    rate: float | None
    """One step at this many req/s, not the curve."""
    concurrency: int | None
    """One step of so many clients."""
    users: int | None
    """For sessions, one step of so many users at once."""
    requests: int | None
    """The number of requests in that step."""
    ramp: float | None
    """Seconds over which those clients join."""
    seed: int | None
    """For the arrivals. Default: 1."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none."""
    gpu: str | int | None
    """The cards, such as 2x RTX 3090. Default: the run's, or your own."""
    precision: str | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit."""
    max_model_len: int | None
    """The longest prompt and answer together, in tokens."""
    gpu_memory_utilization: float | None
    """The part of the card's memory that vLLM may take."""
    max_num_seqs: int | None
    """The most requests that are worked on at once."""
    tensor_parallel_size: int | None
    """How many GPUs one server spans."""
    language_model_only: bool | None
    """Leave out a model's image and audio encoders, which frees their memory."""
    thinking: str | bool | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off."""
    thinking_tokens: int | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets."""
    max_num_batched_tokens: int | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way."""
    kv_cache_dtype: str | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head."""
    prefix_caching: str | bool | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off."""
    spec_method: str | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp."""
    spec_tokens: int | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp."""
    reasoning_parser: str | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the
    model's."""
    trust_remote_code: bool | None
    """Run code from the model's repository."""
    engine_arg: str | Sequence[str] | None
    """Another of vLLM's flags, for every model; may be repeated."""
    rewrite: bool | None
    """The opposite of `as_written`."""


class FitKeywords(TypedDict, total=False):
    precision: str | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit."""
    max_model_len: int | None
    """The longest prompt and answer together, in tokens."""
    gpu_memory_utilization: float | None
    """The part of the card's memory that vLLM may take."""
    max_num_seqs: int | None
    """The most requests that are worked on at once."""
    tensor_parallel_size: int | None
    """How many GPUs one server spans."""
    language_model_only: bool | None
    """Leave out a model's image and audio encoders, which frees their memory."""
    max_num_batched_tokens: int | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way."""
    kv_cache_dtype: str | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head."""
    prefix_caching: str | bool | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off."""
    spec_method: str | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp."""
    spec_tokens: int | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp."""
    reasoning_parser: str | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the
    model's."""


class DeployKeywords(TypedDict, total=False):
    gpu: str | int | None
    """With a model's name: its GPU, such as 4090."""
    workload: str | PathLike[str] | None
    """With a model's name: the workload, or its file."""
    think_time: float | None
    """For sessions, the mean pause after an answer."""
    scale_to_context: int | None
    """Shrink all of the workload's lengths by one factor, so that they fit this context."""
    precision: str | None
    """Bits for each weight. INT4 takes the least memory, and can cost some quality. int4, fp4, fp8,
    16-bit."""
    max_model_len: int | None
    """The longest prompt and answer together, in tokens."""
    gpu_memory_utilization: float | None
    """The part of the card's memory that vLLM may take."""
    max_num_seqs: int | None
    """The most requests that are worked on at once."""
    tensor_parallel_size: int | None
    """How many GPUs one server spans."""
    language_model_only: bool | None
    """Leave out a model's image and audio encoders, which frees their memory."""
    thinking: str | bool | None
    """Whether the model reasons before it answers, which is paid for as output. Unset, it is off
    for a model that is known to have the switch. on, off. True is on, and False is off."""
    thinking_tokens: int | None
    """How long a model that thinks does so, added to each answer whose length Sizeup sets."""
    max_num_batched_tokens: int | None
    """The most tokens in one pass. More reads prompts sooner, and holds up answers under way."""
    kv_cache_dtype: str | None
    """In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.
    16-bit, fp8, int8_per_token_head."""
    prefix_caching: str | bool | None
    """Reuse the work on a start that prompts share. vLLM does so for most models. on, off. True is
    on, and False is off."""
    spec_method: str | None
    """Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).
    ngram, ngram_gpu, mtp."""
    spec_tokens: int | None
    """How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp."""
    reasoning_parser: str | None
    """Separates thinking from the answer: qwen3, for example, or none. The default is the
    model's."""
    sla: str | None
    """Like ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s,fail<=1%; or none."""
    servers: int | None
    """How many servers; or give --peak-rps or --users."""
    peak_rps: float | None
    """Requests a second at the busiest time."""
    users: int | None
    """The traffic of sessions, as the people or agents with one open at the busiest time."""
    utilisation: float | None
    """The share of capacity used at the peak. Default: 0.8."""
    spares: int | None
    """Idle servers on top. Default: 0."""
    host: str | None
    """The address to listen on; 0.0.0.0 is all. Default: 127.0.0.1."""
    port: int | None
    """The port that clients use. Default: 8000."""
    evaluation: str | None
    """Show the request of this evaluation. Default: the newest."""
    trust_remote_code: bool | None
    """Keep those of the run's flags that can load code."""


class PriceKeywords(TypedDict, total=False):
    monthly: float | None
    """Rent of one server, a month."""
    hourly: float | None
    """Rent of one server, an hour."""
    purchase: float | None
    """To buy one server."""
    input: float | None
    """A million tokens in."""
    output: float | None
    """A million tokens out."""
    cached_input: float | None
    """A million cached tokens in."""
    currency: str | None
    """Of the price. Default: GBP, or USD for tokens."""
    forget: bool | None
    """Forget your price."""
