"""Answers other services' requests to transcribe and to speak, which `contracts.speech` defines."""

import asyncio

from clawbus_common.config.sections.speech import language_code
from clawbus_common.contracts import speech as speech_api
from clawbus_common.contracts.speech import (
    HEARING_RATE,
    SpeechRequest,
    Spoken,
    Transcript,
    TranscriptionRequest,
)
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_runner.models.catalogue.speech_units import Recording
from clawbus_runner.models.metered import MeteredModels
from clawbus_runner.speech.formats import as_wav

# Providers refuse less than a tenth of a second.
FEWEST_BYTES = HEARING_RATE * 2 // 10


async def serve_speech(service: Service, models: MeteredModels) -> None:
    """Serves both kinds of request until it is cancelled."""

    async def transcribe(request: TranscriptionRequest) -> Transcript:
        config = service.config.current
        speech = config.terminals.speech
        if not speech.stt:
            raise ClawbusError(tr("No model for hearing is set. Name one in terminals.speech.stt."))
        if request.size < FEWEST_BYTES:
            return Transcript(text="")
        wav = as_wav(await speech_api.fetch_audio(service.log, request), HEARING_RATE)
        language = language_code(request.language or "") or speech.language
        recording = Recording("speech.wav", "audio/wav", wav, request.size / 2 / HEARING_RATE, language)
        model = config.model_ref(speech.stt)
        return Transcript(text=await models.transcribe(model, recording, request.agent_id, request.origin))

    async def speak(request: SpeechRequest) -> Spoken:
        config = service.config.current
        speech = config.terminals.speech
        if not speech.tts:
            raise ClawbusError(tr("No model for speaking is set. Name one in terminals.speech.tts."))
        if not any(map(str.isalnum, request.text)):
            return Spoken(size=0)
        pcm = await models.speak(config.model_ref(speech.tts), speech.voice, request)
        return await speech_api.hand_over_audio(service.log, request, pcm)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(speech_api.TRANSCRIBE.serve(service.log, transcribe))
        tasks.create_task(speech_api.SPEAK.serve(service.log, speak))
