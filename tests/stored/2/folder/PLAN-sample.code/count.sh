wc -l < notes.txt > count.txt
