espeak_reads_script: false  # espeak-ng omits most vowels
