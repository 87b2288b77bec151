"""Turns speech into text and text into speech, through litellm or with a local model."""

import asyncio
from typing import Any

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Usage
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.models.adapter.providers import Providers, call_options
from clawbus_runner.models.adapter.setup import speech_client, warm_up_speech
from clawbus_runner.models.catalogue.routes import Target
from clawbus_runner.models.catalogue.speech_units import (
    USUAL_VOICES,
    WAV_ROUTES,
    Recording,
    price_of_hearing,
    price_of_speaking,
    usage_of,
)
from clawbus_runner.models.failures.faults import ProviderFault
from clawbus_runner.models.parsing.arguments import well_formed
from clawbus_runner.money.usage import Price
from clawbus_runner.speech.local import LocalSpeech, LocalSpeechError, SpeechProcess, voice_source

TRANSCRIPTION_SECONDS = 180
SPEAKING_SECONDS = 60


class SpeechModels:
    """Prices and calls the speech-to-text and text-to-speech models."""

    def __init__(self, litellm: Any, config: LiveConfig, providers: Providers) -> None:
        self._litellm = litellm
        self._config = config
        self._providers = providers
        self._local_speech = LocalSpeech(config)

    async def aclose(self) -> None:
        await self._local_speech.aclose()

    async def prepare(self) -> None:
        """Loads what the config's speech models need, so that the first words are answered as fast as any."""
        config = self._config.current
        speech = config.terminals.speech
        if speech.tts:
            await warm_up_speech(self._litellm)
        if speech.stt and self._providers.is_local(ref := config.model_ref(speech.stt)):
            await self._stt_process(ref)
        if speech.tts and self._providers.is_local(ref := config.model_ref(speech.tts)):
            await self._tts_process(ref, speech.voice)

    async def _stt_process(self, ref: str) -> SpeechProcess:
        return await self._local_speech.child("stt", ref.removeprefix("local/"))

    async def _tts_process(self, ref: str, voice: str | None) -> SpeechProcess:
        language = self._config.current.terminals.speech.language
        return await self._local_speech.child(
            "tts", voice_source(ref.removeprefix("local/"), voice, language)
        )

    def _speech_client(self, target: Target) -> Any:
        if (
            target.route.partition("/")[0] == "openai"
            and target.headers
            and target.base_url
            and target.api_key
        ):
            return speech_client(self._providers.http, target.base_url, target.api_key, target.headers)
        return None

    def transcription_price(self, ref: str) -> Price | None:
        return price_of_hearing(self._catalogue_entry(ref)) or self._providers.price(ref)

    def _catalogue_entry(self, ref: str) -> Json:
        """Returns the catalogue's entry for a model, unless it is local or the config gives its price."""
        _, model = self._config.current.models.lookup(ref)
        return (
            {} if model.cost or self._providers.is_local(ref) else self._providers.routes.catalogue_entry(ref)
        )

    async def transcribe(self, ref: str, recording: Recording) -> tuple[str, Usage]:
        """Returns a recording's words, and the usage. Raises `ProviderFault`."""
        if self._providers.is_local(ref):
            words = await _run_locally(await self._stt_process(ref), recording.data, recording.language)
            return words.decode(), Usage()
        target = await self._providers.target(ref)
        seconds = min(target.timeout_seconds, TRANSCRIPTION_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                response = await self._litellm.atranscription(
                    model=f"{target.route.partition('/')[0]}/{target.model_id}",
                    file=(recording.name, recording.data, recording.media_type),
                    language=recording.language,
                    client=self._speech_client(target),
                    drop_params=True,
                    **call_options(target, seconds),
                )
        except Exception as error:
            raise self._providers.fault(error, ref, target) from None
        reported = getattr(response, "usage", None)
        usage = usage_of(getattr(reported, "seconds", None) or getattr(response, "duration", None) or 0)
        if (heard := getattr(reported, "input_tokens", 0)) and not self._catalogue_entry(ref).get(
            "input_cost_per_second"
        ):
            usage = Usage(input_tokens=heard, output_tokens=getattr(reported, "output_tokens", 0) or 0)
        return well_formed(response.text or "").strip(), usage

    def speaking_price(self, ref: str) -> Price | None:
        return price_of_speaking(self._catalogue_entry(ref)) or self._providers.price(ref)

    async def speak(self, ref: str, text: str, voice: str | None) -> tuple[bytes, str]:
        """Returns the audio for a text, and its media type. Raises `ProviderFault`."""
        if self._providers.is_local(ref):
            return await _run_locally(await self._tts_process(ref, voice), text.encode(), None), "audio/wav"
        target = await self._providers.target(ref)
        route, seconds = target.route.partition("/")[0], min(target.timeout_seconds, SPEAKING_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                answer = await self._litellm.aspeech(
                    model=f"{route}/{target.model_id}",
                    input=text,
                    client=self._speech_client(target),
                    voice=voice or USUAL_VOICES.get(route),
                    response_format="wav" if route in WAV_ROUTES else None,
                    **call_options(target, seconds),
                )
                return await answer.aread(), answer.response.headers.get("content-type", "")
        except Exception as error:
            fault = self._providers.fault(error, ref, target)
        if not voice and "voice" in fault.said.lower():
            reason = tr("{problem} Set terminals.speech.voice.", problem=fault)
            raise ProviderFault(fault.fault, reason, billed=fault.billed)
        raise fault


async def _run_locally(process: SpeechProcess, data: bytes, language: str | None) -> bytes:
    try:
        return await process.run(data, language)
    except LocalSpeechError as error:
        raise ProviderFault(error.fault, str(error)) from None
